"""Recognises English and Chinese column headers.

A header is cut into words, and must be made wholly of known ones. So "tail horizontal deviation"
is recognised, while "tail horizontal deviation limit" is left alone.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

from shieldcast.channels import (
    BODIES,
    COVARIATE,
    GROUND,
    LOG,
    PLANES,
    SITE,
    SURVEY,
    family,
    is_channel,
)
from shieldcast.readers.units import is_unit

UNITLESS = ("time", "date", "ring")
NAMED_RING = "Ring from file name"
"""A file with a ring in its name is given a column under this header."""

WORDS = {
    "time": "timestamp datetime 时间 时刻",
    "date": "日期",
    "ring": "环号 环数 环 管片号码 管片号 管片环号",
    "chainage": "stationing mileage 里程 桩号",
    "head": "cutterhead cutter cutting cut 盾首 盾头 切口 刀盘 前点",
    "articulation": "hinge 铰接 中点",
    "tail": "tailskin 盾尾 尾盾 后点",
    "front": "前盾 前体 前端",
    "rear": "后盾 后体 后端",
    "horizontal": "horiz hor hz h 水平 平面",
    "vertical": "vert vt v 垂直 竖直 竖向",
    "deviation": "dev offset 偏差 偏移 偏离 姿态",
    "trend": "tendency 趋势 趋向",
    "roll": "滚动 回转 翻转 滚转 侧滚",
    "pitch": "inclination 俯仰 倾角",
    "azimuth": "heading bearing 方位",
    "advance": "propulsion tunnelling tunneling 推进 掘进",
    "jack": "jacks ram 千斤顶",
    "thrust": "推力 推进力",
    "speed": "rate 速度",
    "rotation": "rpm 转速",
    "penetration": "贯入度",
    "torque": "扭矩 转矩",
    "face": "chamber earth 土仓 土舱 开挖仓 泥水仓 掌子面",
    "face pressure": "土压 土压力 切口压力 切口水压",
    "pressure": "压力 油压 水压",
    "stroke": "extension 位移 行程",
    "gap": "clearance 间隙",
    "grout": "grouting 注浆 浆液",
    "grout volume": "注浆量",
    "volume": "方量",
    "density": "密度",
    "angle": "角 角度",
    "force": "",
    "utc": "",
    "guidance": "导向",
    "water content": "moisture 含水率 含水量",
    "water": "",
    "content": "",
    "saturation": "饱和度",
    "cohesion": "粘聚力 黏聚力",
    "friction": "frictional 内摩擦",
    "unit weight": "重度",
    "unit": "",
    "weight": "",
    "depth": "埋深",
    "overburden": "",
    "1": "a top 上 上部",
    "2": "b right 右 右部",
    "3": "c bottom 下 下部",
    "4": "d left 左 左部",
    "5": "e",
    "6": "f",
    "7": "g",
    "": "group no number nr of the total current actual shield tbm cylinder port local "
    "synchronous 组 区 号 总 量 值 当前 实际 实时 盾体 盾构 盾构机 油缸 同步 a液 运行 记录 采集",
}

_STATION_WORDS = {"head": "head|front", "articulation": "articulation", "tail": "tail|rear"}
_BODY_WORDS = {"front": "front|head?", "rear": "rear|tail"}

PATTERNS = {
    "time": "time date? utc?",
    "date": "date",
    "ring": "ring advance?",
    "chainage": "chainage head|advance?",
    **{
        f"{station}_{plane}": f"{words} {plane} deviation?"
        for station, words in _STATION_WORDS.items()
        for plane in PLANES
    },
    **{
        f"{body}_{angle}": f"{_BODY_WORDS[body]} {angle} angle?"
        for body in BODIES
        for angle in ("roll", "pitch", "azimuth")
    },
    **{
        f"{body}_trend_{plane}": f"{_BODY_WORDS[body]} {plane} trend angle?"
        for body in BODIES
        for plane in PLANES
    },
    "advance_speed": "speed advance|jack?",
    "penetration": "penetration speed|head?",
    "cutter_speed": "head speed|rotation",
    "thrust": "thrust advance|jack? force?",
    "torque": "torque head?",
    "face_pressure": "face pressure N?",
    "jack_pressure_N": "jack|thrust|advance pressure N",
    "jack_stroke_N": "jack|thrust|advance? stroke N?",
    "articulation_pressure_N": "articulation pressure N",
    "articulation_stroke_N": "articulation stroke N",
    "tail_gap_N": "tail gap N",
    "grout_pressure_N": "grout pressure N",
    "grout_volume_N": "grout volume N",
    "grout_volume": "grout volume",
    "grout_density": "grout density",
    "water_content": "water content",
    "friction_angle": "friction angle?",
    "unit_weight": "unit weight",
    **{name: name for name in ("saturation", "cohesion", "depth", "overburden")},
}

BRACKETS = r"[(\[【]([^()\[\]【】]*)[)\]】]"
_UNIT_PLACES = (BRACKETS, r"(?:[ _,/]| in |(?<=[一-鿿]))([^ _一-鿿]+)$")
_DECORATION = re.compile(
    r"^\s*\[\d+\]|\(column \d+\)$|[(\[](?:[-#]?|(?:[dmyhs]{2,4}[-/.: ]?){2,})[)\]]", re.IGNORECASE
)
"""This matches a register's number, a repeated header's column, a dash or a date's format."""

ACROSS = {
    f"{channel} across": channel for channel in ("time", "shield_ring", "uplift", "elevation")
}
"""A sheet with its dates across is given these columns, once it has one row per reading."""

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


@dataclass(frozen=True)
class Vocabulary:
    """The words that headers are made of in one kind of table."""

    channels: frozenset[str]
    """Such a table may hold these entries of the glossary."""
    words: Mapping[str, str]
    """Each meaning has these spellings, besides its own name. Those of "" carry no meaning."""
    patterns: Mapping[str, str]
    """These meanings make up each channel's header. `|` joins choices, `?` marks an optional
    part, and `;` parts two whole patterns. `N` is a group's number or letter."""
    vague: tuple[set[str], ...] = ()
    """Headers that say no more than this have a usual meaning, but could have another."""
    fixed: Mapping[str, str] = field(default_factory=dict)
    """A format lays down these whole headers, and their channels."""

    def meanings(self, header: str) -> list[str]:
        """Return a header's words, the known ones replaced by what they mean."""
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header).lower()
        words = self._word.findall(spaced)
        return " ".join(self._meaning.get(word, word) for word in words).split()

    def match(self, said: set[str]) -> str | None:
        """Return the first channel whose pattern these meanings fit."""
        for channel, patterns in self.patterns.items():
            if any(_fits(said, pattern) for pattern in patterns.split(";")):
                return channel
        return None

    @cached_property
    def _meaning(self) -> dict[str, str]:
        return {
            spelling: meaning
            for meaning, spellings in self.words.items()
            for spelling in (meaning, *spellings.split())
        }

    @cached_property
    def _word(self) -> re.Pattern[str]:
        unspaced = (word for word in self._meaning if re.search(r"[^ -~]|[a-z]\d", word))
        longest_first = sorted(unspaced, key=len, reverse=True)
        return re.compile("|".join([*longest_first, r"[a-z]+", r"\d+", r"[^\W_]"]))


def _fits(said: set[str], pattern: str) -> bool:
    parts = [(set(part.rstrip("?").split("|")), part.endswith("?")) for part in pattern.split()]
    allowed = set().union(*(choices for choices, _ in parts))
    return said <= allowed and all(optional or said & choices for choices, optional in parts)


LOG_WORDS = Vocabulary(
    frozenset(LOG),
    WORDS,
    PATTERNS,
    vague=({"speed"}, {"stroke"}, {"penetration", "speed"}, {"roll"}, {"pitch"}, {"azimuth"}),
    fixed={NAMED_RING: "ring"},
)
meanings = LOG_WORDS.meanings


@dataclass(frozen=True)
class Guess:
    """What a header appears to mean."""

    channel: str
    unit: str | None
    rank: int
    """Of two columns for one channel, the higher rank is the better source."""
    sure: bool = True


@cache
def fold(header: str) -> str:
    """Return a header without the differences of case, width and spacing that mean nothing."""
    return "".join(unicodedata.normalize("NFKC", header).casefold().split())


def distinct(headers: Sequence[str]) -> list[str]:
    """Return headers that differ even when folded. A blank one becomes its column's number."""
    found: dict[str, str] = {}
    for number, header in enumerate(headers, start=1):
        # Polars takes "*" and "^...$" for patterns, not names.
        header = re.sub(r"^\*$|^\^(?=.*\$$)", "", header.strip()) or str(number)
        while fold(header) in found:
            header = f"{header} (column {number})"
        found[fold(header)] = header
    return list(found.values())


def split_unit(header: str) -> tuple[str, str | None]:
    """Return a header without its unit, and the unit if it states one."""
    header = unicodedata.normalize("NFKC", header)
    for place in _UNIT_PLACES:
        for found in re.finditer(place, header):
            if is_unit(found[1]):
                return header[: found.start()] + header[found.end() :], found[1].strip()
    return header, None


def recognise(header: str, vocabulary: Vocabulary = LOG_WORDS) -> Guess | None:
    """Return the channel and the unit that a header names, if it is made of known words."""
    header = _DECORATION.sub("", unicodedata.normalize("NFKC", header)).strip()
    # A covariate is never converted, so the whole of its name counts and its unit does not.
    own = re.sub(r"\s*[(\[【].*[)\]】]$", "", header).lower()
    if family(own) == COVARIATE and COVARIATE in vocabulary.channels:
        return Guess(own, None, rank=3)
    name, unit = split_unit(header)
    # A last word may be a unit or part of the name, as in "Cutterhead RPM" or "Stroke M".
    if guess := _named(name.strip(), vocabulary):
        if (guess.channel, unit) == ("northing", "N"):  # Its symbol, and not newtons.
            return guess
        lone_letter = unit is not None and len(unit) == 1 and unit.isupper() and header[-1] == unit
        return Guess(guess.channel, unit, guess.rank, guess.sure and not lone_letter)
    return _named(header, vocabulary)


def _named(name: str, vocabulary: Vocabulary) -> Guess | None:
    exact = vocabulary.fixed.get(name) or re.sub(r"[\s-]+", "_", name.lower())
    if is_channel(exact) and family(exact) in vocabulary.channels:
        return Guess(exact, None, rank=3)
    words = vocabulary.meanings(name)
    if re.search(r"(?<![A-Za-z])H(?![A-Za-z])", name):
        lettered = {"pressure", "stroke"} & set(words) and "articulation" not in words
        words = ["8" if lettered and word == "horizontal" else word for word in words]
    groups = {int(word) for word in words if word.isdecimal()}
    said = {"N" if word.isdecimal() else word for word in words} - {"guidance"}
    if len(groups) > 1 or not (channel := vocabulary.match(said)):
        return None
    vague = said - {"angle"} in vocabulary.vague and "guidance" not in words
    numberless = channel.endswith("_N") and not groups
    channel = channel.replace("_N", f"_{max(groups, default=1)}")
    rank = 0 if vague or numberless else 2 if "guidance" in words else 1
    known = channel == "date" or is_channel(channel)
    return Guess(channel, None, rank, sure=not vague) if known else None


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

_COORDINATE_WORDS = {
    "easting": "east eastings e 东",
    "northing": "north northings n 北",
    "elevation": "level rl elev height z h 高程 标高",
    "": "no number nr id of the coordinate coordinates coord grid 坐标 号 编号 值",
}
_COORDINATES = ("easting", "northing", "elevation")

AXIS_WORDS = Vocabulary(
    channels=frozenset(("chainage", "axis_elevation", *_COORDINATES)),
    words={
        **_COORDINATE_WORDS,
        "chainage": "ch sta station stationing mileage 里程 桩号",
        "axis": "centre center centreline centerline 轴线 中心",
        "": f"{_COORDINATE_WORDS['']} design tunnel 设计 隧道",
    },
    patterns={
        "chainage": "chainage axis?",
        "easting": "easting axis? x|y?; x axis?",
        "northing": "northing axis? x|y?; y axis?",
        "elevation": "elevation",
        "axis_elevation": "axis elevation",
    },
)

POINT_WORDS = Vocabulary(
    channels=frozenset(("time", "ring", "shield_ring", "point", *_COORDINATES)),
    words={
        **SURVEY_WORDS.words,
        **_COORDINATE_WORDS,
        "point": "points pt pnt label target 点号 点名 测点 点",
        "": f"{SURVEY_WORDS.words['']} {_COORDINATE_WORDS['']} name",
    },
    patterns={
        **{name: SURVEY_WORDS.patterns[name] for name in ("time", "date", "ring", "shield_ring")},
        "easting": "easting x|y?; x",
        "northing": "northing x|y?; y",
        "elevation": "elevation",
        "point": "point ring?",
    },
)


def is_bare_letter(header: str) -> bool:
    """Tell X and Y, which are east and north in drawings, but north and east to many surveyors."""
    said = set(AXIS_WORDS.meanings(header))
    return bool(said & {"x", "y"}) and not said & {"easting", "northing"}
