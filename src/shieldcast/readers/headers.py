"""Recognises English and Chinese column headers.

A header is cut into words, and must be made wholly of known ones. So "tail horizontal deviation"
is recognised, while "tail horizontal deviation limit" is left alone.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property

from shieldcast.channels import BODIES, LOG, PLANES, family, is_channel
from shieldcast.readers.units import is_unit

UNITLESS = ("time", "date", "ring")
NAMED_RING = "Ring from file name"
"""The header of the column that a file with a ring in its name is given."""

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
"""A register's number, a repeated header's column, a dash for no unit, or a date's format."""


@dataclass(frozen=True)
class Vocabulary:
    channels: frozenset[str]
    """The glossary's entries that such a table may hold."""
    words: Mapping[str, str]
    """Each meaning's spellings, besides its own name. Those of "" carry no meaning."""
    patterns: Mapping[str, str]
    """The meanings that make up each channel's header. `|` joins choices, `?` marks an optional
    part, and `;` parts two whole patterns. `N` is a group's number or letter."""
    vague: tuple[set[str], ...] = ()
    """Headers that say no more than this have a usual meaning, but could have another."""
    fixed: Mapping[str, str] = field(default_factory=dict)
    """Whole headers that a format lays down, and their channels."""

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
    header = _DECORATION.sub("", unicodedata.normalize("NFKC", header)).strip()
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
