"""Quantities as people type and read them. Fractions keep `2M * (1 - 99.5%)` at exactly 10,000."""

import re
from collections.abc import Mapping
from fractions import Fraction

LARGEST = 10**18
_LONGEST_TEXT = 60

# A comma only ever groups thousands, so `1,5` and `0,995` are refused, and not misread.
_NUMBER = re.compile(
    r"((?:[1-9]\d{0,2}(?:[, _]\d{3})+|\d+)(?:\.\d+)?|\.\d+)(e[+-]?\d\d?)? ?(.*)", re.ASCII
)
_GROUPED_BY_A_DOT = re.compile(r"[1-9]\d{0,2}\.\d{3}")
_RATE = re.compile(r"(.*?)(?: ?(?:reads|gets|queries|requests|req|ops))?(?: ?/ ?| per | an? )(\w+)")
_COUNTS = {
    "": 1,
    **dict.fromkeys(("k", "thousand"), 10**3),
    **dict.fromkeys(("m", "million"), 10**6),
    **dict.fromkeys(("b", "bn", "g", "billion"), 10**9),
    **dict.fromkeys(("t", "trillion"), 10**12),
}
_PREFIXES = "kmgtp"
_BYTES = {
    **dict.fromkeys(("", "b", "byte", "bytes"), 1),
    **{it + end: 1000**n for n, it in enumerate(_PREFIXES, 1) for end in ("", "b")},
    **{it + end: 1024**n for n, it in enumerate(_PREFIXES, 1) for end in ("i", "ib")},
}
_SECONDS = {
    **dict.fromkeys(("s", "sec", "second"), 1),
    **dict.fromkeys(("min", "minute"), 60),
    **dict.fromkeys(("h", "hr", "hour"), 3600),
    **dict.fromkeys(("d", "day"), 86_400),
    "week": 7 * 86_400,
    "month": 30 * 86_400,
}


def parse_count(text: str) -> Fraction:
    """`40M`, `40 million`, `40,000,000` or `4e7`."""
    count = _positive(_read_large(text, _COUNTS, "a count, such as 12, 40M or 40,000,000"))
    if count.denominator != 1:
        raise ValueError("it must be a whole number")
    return count


def parse_bytes(text: str) -> Fraction:
    """`500B`, `20KB` or `32GiB`. A KB is 1,000 bytes."""
    size = _read_large(text, _BYTES, "a size, such as 500B, 20KB or 32GiB")
    if size < 1:
        raise ValueError("it must be at least 1 byte")
    return size


def parse_rate(text: str) -> Fraction:
    """`300k`, `300k/s`, `300k qps` or `864M/day`, as so many a second."""
    wanted = "a rate, such as 300k, 50,000/s or 864M/day (also /min, /h, /week and /month)"
    text = re.sub(r" ?[qr]ps$", "/s", _tidy(text))
    amount, period = match.groups() if (match := _RATE.fullmatch(text)) else (text, "s")
    if period not in _SECONDS:
        raise ValueError(f"write {wanted}")
    return _positive(_read_large(amount, _COUNTS, wanted)) / _SECONDS[period]


def parse_share(text: str) -> Fraction:
    """`99.5%` or `0.995`."""
    share = _read(text, {"": 1, "%": Fraction(1, 100)}, "a share, such as 99.5% or 0.995")
    if "%" not in text and 1 <= share <= 100:
        raise ValueError(f"write it with a percent sign, such as {float(share):g}%")
    if share > 1:
        raise ValueError("a share cannot be over 100%")
    return share


def parse_factor(text: str) -> Fraction:
    """`1.6` or `2x`."""
    factor = _read(text, {"": 1, "x": 1}, "a factor, such as 1.5 or 2x")
    if factor < 1:
        raise ValueError("it multiplies what is needed, so it must be 1 or more")
    return factor


def format_amount(amount: Fraction | float) -> str:
    """To the unit from 100 up, and below that to three significant digits."""
    return f"{round(amount):,}" if amount >= 100 else f"{float(amount):.3g}"


def format_rate(per_s: Fraction | float) -> str:
    return f"{format_amount(per_s)}/s"


def format_bytes(size: Fraction) -> str:
    """In powers of 1,000."""
    power = sum(size >= 1000**n for n in range(1, len(_PREFIXES) + 1))
    return f"{format_amount(size / 1000**power)} {('', *_PREFIXES.upper())[power]}B"


def format_share(share: Fraction) -> str:
    return f"{float(share * 100):.8g}%"


def _tidy(text: str) -> str:
    return " ".join(text.lower().split())


def _read(text: str, units: Mapping[str, int | Fraction], wanted: str) -> Fraction:
    if text.lstrip().startswith("-"):
        raise ValueError("it cannot be negative")
    match = _NUMBER.fullmatch(_tidy(text)) if len(text) <= _LONGEST_TEXT else None
    if not match or match[3] not in units:
        raise ValueError(f"write {wanted}")
    amount = Fraction(re.sub("[, _]", "", match[1]) + (match[2] or "")) * units[match[3]]
    if amount and not Fraction(1, LARGEST) <= amount <= LARGEST:
        raise ValueError(f"it must lie between {1 / LARGEST:.0e} and {LARGEST:.0e}")
    return amount


def _read_large(text: str, units: Mapping[str, int], wanted: str) -> Fraction:
    """In much of the world, `300.000` is three hundred thousand. `1.125M` is safe to take."""
    amount = _read(text, units, wanted)
    if (match := _NUMBER.fullmatch(_tidy(text))) and _GROUPED_BY_A_DOT.fullmatch(match[1]):
        number, is_padded = match[1], match[1].endswith("0")
        if not match[2] and (is_padded or units[match[3]] == 1):
            decimal = f"{float(number):g}" if is_padded else f"{number}0"
            raise ValueError(f"the dot is ambiguous: write {number.replace('.', '')} or {decimal}")
    return amount


def _positive(amount: Fraction) -> Fraction:
    if not amount:
        raise ValueError("it must be more than 0")
    return amount
