"""Writes a cell's value as its number format shows it, with a point for decimals. Pure."""

import operator
import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal
from fractions import Fraction
from functools import lru_cache
from itertools import dropwhile

BUILT_IN = (
    {1: "0", 2: "0.00", 3: "#,##0", 4: "#,##0.00", 9: "0%", 10: "0.00%", 11: "0.00E+00", 12: "# ?/?", 13: "# ??/??"}
    | {14: "yyyy-mm-dd", 15: "d-mmm-yy", 16: "d-mmm", 17: "mmm-yy", 18: "h:mm", 20: "h:mm", 22: "yyyy-mm-dd h:mm"}
    | dict.fromkeys((37, 38), "#,##0;(#,##0)")
    | dict.fromkeys((39, 40), "#,##0.00;(#,##0.00)")
)
"""A workbook names these formats by their number alone."""
_TOKEN = re.compile(r'"[^"]*"|\[[^\]]*\]|[\\_*].|general|e[+-]|y+|m+|d+|.', re.IGNORECASE | re.DOTALL)
_CONDITION = re.compile(r"\[(<=|>=|<>|<|>|=) *(-?\d+(?:\.\d+)?)\]")
_COMPARE = {
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "=": operator.eq,
    "<>": operator.ne,
}
_PLACES = ("0", "#", "?")
_EXACT = Context(prec=400, rounding=ROUND_HALF_UP)
_Tokens = tuple[str, ...]


def shown(value: object, code: str | None = None, text: str | None = None) -> str:
    """Give a cell's text. `text` is what the file says that a number shows. A whole date is always ISO 8601."""
    match value:
        case str() if text:  # a duration, which calamine leaves as ODS stores it
            return text
        case str():
            tokens = _sections(code)[-1] if code and value else ()
            return "".join(value if it == "@" else _literal(it) for it in tokens) if "@" in tokens else value
        case bool():
            return "true" if value else "false"
        case int() | float():
            return text or (_formatted(value, code) if code else _general(value))
        case date() if text and len(re.findall(r"\w+", text)) < 3:
            return text
        case date():
            return _date(value, _sections(code)[0] if code else ())
        case time():
            return value.isoformat()
        case timedelta() if unit := re.fullmatch(r"\[([hms])\1?\]", code or ""):
            return str(int(value.total_seconds() / {"h": 3600, "m": 60, "s": 1}[unit[1]]))
        case timedelta():
            minutes, seconds = divmod(round(abs(value.total_seconds())), 60)
            return f"{'-' if value.days < 0 else ''}{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return str(getattr(value, "value", value))  # An error, such as #N/A, has a value.


def _general(value: float) -> str:
    # Excel keeps 15 digits, and the rest is rounding noise.
    return str(int(value)) if float(value).is_integer() and abs(value) < 1e20 else _digits(value)


def _digits(value: float) -> str:
    text = f"{value:.15g}"
    return f"{Decimal(text):f}" if 1e-10 < abs(value) < 1 else text


@lru_cache(maxsize=256)
def _sections(code: str) -> list[_Tokens]:
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(code):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return [tuple(section) for section in sections]


def _literal(token: str) -> str:
    if token[0] == "[":  # Of colours, conditions and locales, only a currency shows: [$€-407].
        return token[2:-1].partition("-")[0] if token.startswith("[$") else ""
    if len(token) > 1 and token[0] in '"\\_*':
        return {'"': token[1:-1], "\\": token[1:]}.get(token[0], "")
    return token


def _date(value: date, tokens: _Tokens) -> str:
    names = [token.lower() for token in tokens]
    letters, has_day = {name[0] for name in names}, "d" in names or "dd" in names
    if isinstance(value, datetime) and "h" in letters and not letters & {"y", "d"}:
        return value.time().isoformat()
    if letters & {"y", "m", "d"} and "h" not in letters and not (has_day and "y" in letters):
        parts = {"d": str(value.day), "m": str(value.month), "yy": f"{value:%y}", "yyyy": str(value.year)}
        parts |= {"dd": f"{value:%d}", "ddd": f"{value:%a}", "dddd": f"{value:%A}"}
        parts |= {"mm": f"{value:%m}", "mmm": f"{value:%b}", "mmmm": f"{value:%B}", "mmmmm": f"{value:%b}"[0]}
        return "".join(parts.get(token.lower()) or _literal(token) for token in tokens)
    if isinstance(value, datetime) and (value.time() == time() or (has_day and "h" not in letters)):
        value = value.date()
    return value.isoformat()


def _formatted(value: float, code: str) -> str:
    tokens, is_signed = _section_for(value, _sections(code)[:3])
    number = Decimal(f"{abs(value):.15g}").scaleb(2 * tokens.count("%"))
    places = [index for index, token in enumerate(tokens) if token in _PLACES]
    if not places:
        text = "".join(_general(abs(value)) if it.lower() in ("general", "@") else _literal(it) for it in tokens)
    elif "/" in tokens[places[0] : places[-1] + 2]:
        before, after = tokens[: places[0]], dropwhile(lambda it: it in "/0123456789", tokens[places[-1] + 1 :])
        text = "".join([*map(_literal, before), _fraction(number, "".join(tokens)).strip(), *map(_literal, after)])
    elif exponent := next((index for index, token in enumerate(tokens) if token.upper() in ("E+", "E-")), None):
        power = number.adjusted() if number else 0
        sign = "-" if power < 0 else "+" * tokens[exponent].endswith("+")
        mantissa = _fixed(number.scaleb(-power), tokens[:exponent])
        text = f"{mantissa}E{sign}{_fixed(Decimal(abs(power)), tokens[exponent + 1 :])}"
    else:
        text = _fixed(number, tokens)
    return ("-" if is_signed and value < 0 and re.search("[1-9]", text) else "") + text.strip()


def _section_for(value: float, sections: list[_Tokens]) -> tuple[_Tokens, bool]:
    """Choose the part of a format that applies, and tell whether a minus must be added to it."""
    conditions = [next(filter(None, map(_CONDITION.fullmatch, section)), None) for section in sections]
    if any(conditions):
        holding = (not it or _COMPARE[it[1]](value, float(it[2])) for it in conditions)
        return next((section for section, holds in zip(sections, holding, strict=True) if holds), ("general",)), True
    index = 1 if value < 0 else 2 if value == 0 else 0
    return (sections[index], False) if index < len(sections) else (sections[0], True)


def _fraction(number: Decimal, code: str) -> str:
    whole = int(number) if re.search(r"[0#?]\\? +[0#?]+/", code) else 0
    below = re.split(r"[^0-9#?]", code.partition("/")[2])[0]
    if below.isdigit() and (denominator := int(below)):
        numerator = round((number - whole) * denominator)
    else:
        numerator, denominator = (
            Fraction(number - whole).limit_denominator(10 ** (len(below) or 1) - 1).as_integer_ratio()
        )
    if numerator % denominator == 0:
        return str(whole + numerator // denominator)
    return f"{whole or ''} {numerator}/{denominator}"


def _fixed(number: Decimal, tokens: _Tokens) -> str:
    """Fill the digit places of a format. Text may stand between them, as in `(000) 000-0000`."""
    point = tokens.index(".") if "." in tokens else len(tokens)
    kinds = "".join("0" if token in _PLACES else token if token in ",." else "x" for token in tokens)
    # A comma between places groups the digits, and each one after the last place stands for a thousand.
    number = number.scaleb(-3 * sum(map(len, re.findall(r"(?<=0),+(?![0,])", kinds))))
    decimals = [token for token in tokens[point:] if token in _PLACES]
    whole, _, fraction = f"{_EXACT.quantize(number, Decimal(1).scaleb(-len(decimals))):f}".partition(".")
    whole = whole.lstrip("0").zfill(tokens[:point].count("0"))
    fraction = fraction.rstrip("0").ljust(decimals.count("0"), "0")
    places = [index for index in range(point) if tokens[index] in _PLACES] or [point]
    if "0,0" in kinds[:point]:
        digits = {places[0]: re.sub(r"(?<=\d)(?=(?:\d{3})+$)", ",", whole)}
    else:
        digits = dict(zip(reversed(places[1:]), reversed(whole), strict=False))
        digits[places[0]] = whole[: max(len(whole) - len(places) + 1, 0)]
    digits |= zip((index for index in range(point, len(tokens)) if tokens[index] in _PLACES), fraction, strict=False)
    return "".join(
        digits.get(index, "") + ("" if token in _PLACES or token == "," else _literal(token))
        for index, token in enumerate(tokens)
    )
