"""Recognises what a spreadsheet does to a value by itself, when it opens and saves a file. Pure."""

import re
import unicodedata
from collections import Counter
from contextlib import suppress
from datetime import date, timedelta
from decimal import Decimal

from agypool.quality.plain_text import plain
from agypool.quality.printed_dates import dates
from agypool.reports.typed_values import BOOLEANS, moments, numbers, split_clock

ERROR_VALUE = re.compile(r"#[A-ZÀ-ÝА-Я/0!]{2,12}[!?]|#N/?[AVD]|Err:[0-9]{3}|#{3,}")
_LEAST_DIGITS_SHOWN = 9
"""With no format, a spreadsheet writes at least so many digits of a number to a CSV."""
_DIGITS_KEPT = 15
_DAY_ZERO = date(1899, 12, 30)
_ENCODINGS = ("utf-8", "cp1252", "latin-1", "cp1250", "cp1251", "cp850", "mac_roman", "cp932", "gb18030")
_FRACTION = re.compile(r"(?:([0-9]{1,9}) )?([0-9]{1,4})/([1-9][0-9]{0,3})")
_ARITHMETIC = re.compile(r"[+-][0-9 ().,/+-]+")
_SHORT_DATE = re.compile(r"(?:[0-9]{1,4}|[^\W\d_]{3,9})(?:[-./, ]{0,2}(?:[0-9]{1,4}|[^\W\d_]{3,9})){1,2}\.?")


def tidy(text: str) -> str:
    """Remove the differences that nobody sees in a cell: its line ends, and the space around it."""
    return unicodedata.normalize("NFC", text).replace("_x000D_", "").replace("\r\n", "\n").replace("\r", "\n").strip()


def unguarded(text: str) -> str:
    """Remove the apostrophe that marks a cell as text, which our CSV puts before a formula."""
    return text[1:].strip() if re.match(r"'\s*[=+\-@＝＋－＠]|'[0-9][^']*$", text) else text


def readings(text: str) -> list[Decimal]:
    """Give each number that a cell could show, also as a percentage or as an accountant's dash."""
    if text.endswith("%"):
        return [number.scaleb(power) for number in numbers(text[:-1].strip()).values() for power in (-2, 0)]
    return [Decimal(0)] if re.fullmatch(r"[$€£]?\s*-\s*[$€£]?", text) else list(numbers(text).values())


def places(number: Decimal) -> int:
    return -int(number.as_tuple().exponent)


def is_rounded(shown: Decimal, number: Decimal) -> bool:
    """Tell whether a number, rounded to the places that are shown, gives what is shown."""
    return places(shown) < places(number) and 2 * abs(shown - number) <= Decimal(1).scaleb(-places(shown))


def has_lost_digits(shown: Decimal, number: Decimal, is_scientific: bool) -> bool:
    """Tell whether a number was cut to the digits that a spreadsheet keeps, or that it shows with no format."""
    is_shorter = len(number.normalize().as_tuple().digits) > _DIGITS_KEPT >= len(shown.normalize().as_tuple().digits)
    if is_shorter and abs(shown - number) < Decimal(1).scaleb(number.adjusted() - _DIGITS_KEPT + 1):
        return True
    digits = max(len(shown.as_tuple().digits), places(shown))
    return is_rounded(shown, number) and (is_scientific or digits >= _LEAST_DIGITS_SHOWN)


def is_regrouped(shown: Decimal, number: Decimal) -> bool:
    """Tell whether 1.234 became 1234, as it does in a spreadsheet whose language has a decimal comma."""
    return places(number) == 3 and 1 <= abs(number) < 1000 and places(shown) == 0 and shown == 1000 * number


def is_serial_of(cell: str, day: date) -> bool:
    """Tell whether a cell shows a date as its count of days, as one that has lost its format does."""
    return any(timedelta(int(number)) == day - _DAY_ZERO for number in numbers(cell).values() if 0 < number < 10**6)


def is_taken_for_a_date(cell: str, text: str) -> bool:
    """Tell whether a text such as `1-2` or `12.5` became a date, or a date is shown by two parts."""
    own, shown = _date_parts(text), _date_parts(cell)
    is_date = len(shown) == 3 or any(character.isalpha() for character in cell)
    if len(own) == len(shown) == 3:  # such as a version, 1.2.3
        return sorted(own) == sorted(shown) and bool(moments(cell)) and not moments(text)
    short, long = sorted((own, shown), key=len)
    return is_date and len(short) == 2 and not Counter(short) - Counter(long)


def is_converted(cell: str, text: str) -> bool:
    """Tell whether a text was taken for a number, a date, a time, a truth value or a formula."""
    if ERROR_VALUE.fullmatch(cell) or cell == f"={text}":
        return text.startswith(("=", "+", "-", "@"))
    shown, is_scientific = readings(cell), "e" in cell.lower()
    # A spreadsheet drops zeros and never adds them, so whoever has added some meant it.
    if shown and not re.match(r"0[0-9]", cell):
        own = readings(text)
        if fraction := _FRACTION.fullmatch(text):
            own = [int(fraction[1] or 0) + Decimal(fraction[2]) / int(fraction[3])]
        if any(it == number or has_lost_digits(it, number, is_scientific) for it in shown for number in own):
            return True
        if not own and _ARITHMETIC.fullmatch(text) and re.fullmatch(r"-?[0-9]+([.,][0-9]+)?", cell):
            return True
    if text.casefold() in ("true", "false", "wahr", "falsch", "vrai", "faux"):
        return BOOLEANS.get(cell.casefold()) == BOOLEANS[text.casefold()]
    if re.fullmatch(r"[0-9]+:[0-9]{2}", text) and cell == f"{text}:00":
        return True
    if not split_clock(text)[0]:
        return split_clock(text) == split_clock(cell)
    days = {(each.day, each.clock) for each in moments(text)}
    is_same_day = any(it.day == day and clock in (None, it.clock) for it in moments(cell) for day, clock in days)
    return is_same_day or any(is_serial_of(cell, day) for day, _ in days) or is_taken_for_a_date(cell, text)


def is_recoded(cell: str, text: str) -> bool:
    """Tell whether a text was opened in the wrong encoding, or saved in one that lacks some of its letters."""
    if text.isascii():
        return False
    if len(cell) == len(text) and all(map(_stands_for, cell, text, strict=True)):
        return True
    for written in () if cell.isascii() else _ENCODINGS:
        with suppress(UnicodeError):
            data = text.encode(written)
            if any(_letters(data.decode(read, "replace")) == _letters(cell) for read in _ENCODINGS if read != written):
                return not _letters(cell).isascii() and _letters(cell) != _letters(text)
    return False


def is_garbled(cell: str, text: str) -> bool:
    """Tell whether an edited cell shows the marks of a wrong encoding, which the text before the edit did not."""
    if text.isascii():
        return False
    marks = re.compile(r"[Â-ÅÐÑ][\x80-\xbf€-™ŒœŠšŸŽžƒˆ˜–-›]|â€|\ufffd|\?(?=[\w?])")
    return len(marks.findall(cell)) > len(marks.findall(text))


def _stands_for(shown: str, own: str) -> bool:
    if shown == own or (shown in "?\ufffd" and not own.isascii()):
        return True
    # Windows writes the nearest letter for one that its code page lacks.
    return not own.encode("cp1252", "ignore") and shown.lower() == plain(own).translate(str.maketrans("łđı", "ldi"))


def _letters(text: str) -> str:
    """Leave out what stands for a byte that the encoding has no letter for, since programs differ in that."""
    return re.sub("[\x80-\x9f\uf180-\uf19f\ufffd]", "", tidy(text))


def _date_parts(text: str) -> list[int]:
    """Give the two or three numbers of what could be a date, with a month's name as its number."""
    if not _SHORT_DATE.fullmatch(text):
        return []
    parts = []
    for word in re.findall(r"[0-9]+|[^\W\d_]+", plain(text)):
        month = None if word.isdigit() else next((each.month for each in dates(f"1 {word} 2000")), None)
        if not (month or (word.isdigit() and (len(word) < 3 or 1900 <= int(word) < 2100))):
            return []
        parts.append(month or int(word) % 100)
    return parts
