"""The headers of surveys, ground tables and tables of coordinates."""

from shieldcast.channels import GROUND, SITE, SURVEY
from shieldcast.readers.headers import Vocabulary

ACROSS = {
    f"{channel} across": channel for channel in ("time", "shield_ring", "uplift", "elevation")
}
"""The columns that a sheet with its dates across is given, once it has one row per reading."""

SURVEY_WORDS = Vocabulary(
    channels=frozenset(("time", "ring", *SURVEY)),
    words={
        "time": "timestamp datetime 时间 时刻",
        "date": "日期",
        "ring": "rings 环号 环数 环 管片号码 管片号 管片编号",
        "segment": "lining 管片",
        "shield": "tbm machine 盾构 盾构机 掘进 推进 施工",
        "current": "latest this 当前 本次",
        "uplift": "heave float floating flotation floatation rise 上浮 隆起 上抬",
        "cumulative": "total accumulated 累计 累积 总",
        "change": "displacement movement 变化 位移 变形",
        "vertical": "竖向 垂直",
        "elevation": "level rl elev 高程 标高",
        "built": "asbuilt build erected erection installed 拼装 成环 安装",
        "initial": "first reference baseline 初始 初测 首次 基准",
        "place": "invert crown centre center 拱底 拱顶 中心 底部 顶部",
        "utc": "",
        "": "no number nr id of the at as survey surveyed measured measurement reading read "
        "observed observation monitoring value amount stable final "
        "量 值 号 时 至 第 后 测量 监测 观测 实测 复测 稳定 最终",
    },
    patterns={
        "time": "time date? utc? current?",
        "date": "date current?",
        "ring": "ring segment?; segment",
        "shield_ring": "shield|current ring",
        "uplift": "uplift cumulative? segment|ring? vertical? place?; cumulative change vertical?",
        "elevation": "elevation current? segment|ring? place?",
        "built_elevation": "elevation built|initial segment|ring? place?; built",
    },
    vague=(
        {"elevation", "initial"},
        {"cumulative", "change"},
        {"cumulative", "change", "vertical"},
    ),
    fixed=ACROSS,
)

AGS = {
    "LOCA_ID": "borehole",
    "LOCA_GL": "ground_level",
    "LOCA_CNGE": "chainage",
    "GEOL_TOP": "top",
    "GEOL_BASE": "base",
    "GEOL_GEOL": "stratum",
    "SPEC_DPTH": "sample_depth",
    **dict.fromkeys(("LNMC_MC", "LDEN_MC", "CONG_MCI"), "water_content"),
    **dict.fromkeys(("LDEN_BDEN", "CONG_BDEN", "TRIT_BDEN", "TRET_BDEN"), "unit_weight"),
    **dict.fromkeys(("SHBG_PCOH", "TREG_COH"), "cohesion"),
    **dict.fromkeys(("SHBG_PHI", "TREG_PHI"), "friction_angle"),
    "CONG_SATR": "saturation",
    "CONS_A": "compression_coefficient",
}
"""Strengths are peak and effective. CONS_A is no heading of the standard: the reader derives it."""

GROUND_WORDS = Vocabulary(
    channels=frozenset(("ring", "chainage", "elevation", *GROUND, *SITE)),
    words={
        "ring": "rings 环号 环数 环 管片号码 管片号 管片环号",
        "chainage": "ch station stationing mileage 里程 桩号",
        "from": "start first begin 起始 起点 开始 起",
        "to": "end last 终止 终点 结束 截止 止",
        "borehole": "bh hole boring location 钻孔 孔号 勘探孔 勘探点",
        "stratum": "strata layer soil geology formation lithology 地层 土层 岩土 层号 岩性",
        "name": "名称",
        "top": "层顶 顶",
        "base": "bottom 层底 底",
        "depth": "深度 埋深",
        "cover": "覆土厚度 覆土深度 覆土",
        "crown": "拱顶 顶部",
        "sample": "specimen 取样 试样",
        "tunnel": "隧道",
        "axis": "centre center centreline centerline 轴线 中心",
        "ground": "surface collar 地面 地表 孔口",
        "ground elevation": "gl",
        "elevation": "level rl elev 高程 标高",
        "water": "moisture w 含水率 含水量",
        "saturation": "sr 饱和度",
        "cohesion": "c 粘聚力 黏聚力 内聚力",
        "friction": "frictional phi φ ϕ 内摩擦 摩擦",
        "weight": "gamma γ 重度 容重",
        "density": "ρ 密度",
        "unit": "volume",
        "compression": "compressibility a1-2 压缩",
        "lateral": "k0 侧压力 侧向土压力 静止土压力",
        "pressure": "stress 压力",
        "overburden": "上覆土压力 覆土压力 上覆压力",
        "": "no number nr id code type of the at rest earth content degree angle internal "
        "coefficient natural bulk effective range 编号 代号 号 角 系数 天然 静止 范围",
    },
    patterns={
        "ring": "ring",
        "ring_from": "ring from",
        "ring_to": "ring to",
        "chainage": "chainage borehole?",
        "chainage_from": "chainage from",
        "chainage_to": "chainage to",
        "borehole": "borehole name?",
        "stratum": "stratum name?",
        "top": "top depth? to? stratum?; from depth?",
        "base": "base depth? to? stratum?; to depth?",
        "sample_depth": "sample depth",
        "ground_level": "ground|borehole elevation",
        "axis_depth": "axis depth to? tunnel?",
        "axis_elevation": "axis elevation tunnel?",
        "elevation": "elevation",
        "depth": "cover|depth crown? to? tunnel?",
        "water_content": "water",
        "saturation": "saturation",
        "cohesion": "cohesion",
        "friction_angle": "friction",
        "unit_weight": "weight|density unit? stratum?",
        "compression_coefficient": "compression",
        "lateral_pressure_coefficient": "lateral pressure?",
        "overburden": "overburden pressure?",
    },
    vague=({"depth", "tunnel"}, {"stratum", "name"}),
    fixed=AGS,
)

_WORDS = {
    "easting": "east eastings e 东",
    "northing": "north northings n 北",
    "elevation": "level rl elev height z h 高程 标高",
    "": "no number nr id of the coordinate coordinates coord grid 坐标 号 编号 值",
}
_PATTERNS = {"easting": "easting x|y?; x", "northing": "northing x|y?; y", "elevation": "elevation"}

AXIS_WORDS = Vocabulary(
    channels=frozenset(("chainage", "axis_elevation", *_PATTERNS)),
    words={
        **_WORDS,
        "chainage": "ch sta station stationing mileage 里程 桩号",
        "axis": "centre center centreline centerline 轴线 中心",
        "": f"{_WORDS['']} design tunnel 设计 隧道",
    },
    patterns={
        "chainage": "chainage axis?",
        "easting": "easting axis? x|y?; x axis?",
        "northing": "northing axis? x|y?; y axis?",
        "elevation": "elevation",
        "axis_elevation": "axis elevation",
    },
)

_AS_SURVEYS = ("time", "date", "ring", "shield_ring")

POINT_WORDS = Vocabulary(
    channels=frozenset(("time", "ring", "shield_ring", "point", *_PATTERNS)),
    words={
        **SURVEY_WORDS.words,
        **_WORDS,
        "point": "points pt pnt label target 点号 点名 测点 点",
        "": f"{SURVEY_WORDS.words['']} {_WORDS['']} name",
    },
    patterns={
        **{name: SURVEY_WORDS.patterns[name] for name in _AS_SURVEYS},
        **_PATTERNS,
        "point": "point ring?",
    },
)


def is_bare_letter(header: str) -> bool:
    """Tell X and Y, which are east and north in drawings, but north and east to many surveyors."""
    said = set(AXIS_WORDS.meanings(header))
    return bool(said & {"x", "y"}) and not said & {"easting", "northing"}
