"""Finds the numbers and dates in a text, in the usual ways of writing them."""

import re
import unicodedata
from decimal import Decimal
from functools import lru_cache

_CURRENCY = (
    r"(?:(?:us|au|ca|[acr])?[$€£¥₹₩₺₽₪]|(?<![a-z])"
    r"(?:eur|usd|gbp|chf|jpy|cny|inr|cad|aud|nzd|sek|nok|dkk|pln|czk|huf|brl|mxn|zar|kr\.?|fr\.?|rs\.?))"
)
_DIGITS = re.compile(r"(?:(?<![\w.,)])\.)?[0-9]+(?:[.,'][0-9]+)*")
_NEXT_GROUP = re.compile(r" [0-9]{3}(?:[.,][0-9]+)?(?![0-9]|[.,'][0-9])")
_FORMS = [
    re.compile(rf"({whole})(?:{point}([0-9]+))?")
    for point, groups in ((r"\.", ",' "), (",", ".' "))
    for whole in ("[0-9]*", rf"[1-9][0-9]{{0,2}}(?:[{groups}][0-9]{{3}})+")
] + [re.compile(r"([1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3})(?:\.([0-9]+))?")]  # India: 12,34,567.00
_IN_A_WORD = re.compile(r"[a-z]\Z")
_AFTER_CURRENCY = re.compile(rf"{_CURRENCY}\Z")
_MINUS_BEFORE = re.compile(rf"(?:(?<![\w-])|{_CURRENCY})(?:-|− ?)(?:{_CURRENCY} ?)?\Z")
_MINUS_AFTER = re.compile(rf"(?: ?{_CURRENCY})?[-−](?![\w-])")
_DASH_BEFORE = re.compile(rf"(?<![\w-])- (?:{_CURRENCY} ?)?\Z")
_DASH_AFTER = re.compile(rf"(?: ?{_CURRENCY})?(?: [-−] *(?:[\r\n]|\Z)| ?cr\b)")
_OPEN = re.compile(rf"\( ?(?:{_CURRENCY} ?)?\Z")
_CLOSE = re.compile(rf" ?(?:{_CURRENCY} ?)?\)")

# English, German, French, Spanish, Italian, Dutch and Portuguese, without accents.
_MONTH_NAMES = (
    "january januar janner janvier enero gennaio januari janeiro",
    "february februar fevrier febrero febbraio februari fevereiro",
    "march marz maerz mrz mars marzo maart mrt marco",
    "april avril abril aprile",
    "may mai mayo maggio mei maio",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august aout agosto augustus",
    "september septembre septiembre setiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember decembre diciembre dicembre dezembro",
)
_MONTHS = {
    name[:length]: number
    for number, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in (3, 4, 5, None)
    if name[:length] != "jui"
}
_DAY = r"(?P<day>[0-9]{1,2})(?:st|nd|rd|th|er|o|°)?"
_MONTH = r"(?P<month>[0-9]{1,2})"
_NAME = r"(?P<month>[a-z]{3,10})"
_YEAR = r"(?P<year>[0-9]{4}|[0-9]{2}(?!:))"
_GAP = r"[\s.,/'-]{0,4}(?:(?:day of|of|del?)\s{1,3})?"
_DATES = [
    # Each form is a lookahead, so that a false start does not use up the date that follows it.
    re.compile(rf"(?<![0-9])(?<![0-9][./-])(?={form}(?![0-9]|[.,/][0-9]))")
    for form in (
        rf"{_DAY}(?P<mark>[./-]) ?{_MONTH}(?P=mark) ?{_YEAR}",
        rf"{_MONTH}(?P<mark>[/-]){_DAY}(?P=mark){_YEAR}",
        rf"(?P<year>[0-9]{{4}}) ?[./年년-] ?{_MONTH} ?[./月월-] ?{_DAY}",
        r"(?<![a-z])(?P<year>[0-9]{4})(?P<month>[0-9]{2})(?P<day>[0-9]{2})",
        rf"{_DAY}{_GAP}{_NAME}{_GAP}{_YEAR}",
        rf"(?<![a-z]){_NAME}{_GAP}{_DAY}(?![0-9]){_GAP}{_YEAR}",
        rf"(?P<year>[0-9]{{4}})[ /-]{_NAME}[ /-]{_DAY}",
    )
]
# The start of a range, as in 01.03.2018-31.03.2018, is no part of the date after it.
_RANGE = re.compile(r"(?<=[./][0-9]{4})-|(?<=[./][0-9]{2})-(?=[0-9]{1,2}[./])")
_PLAIN = str.maketrans({**dict.fromkeys("‐‑‒–—", "-"), **dict.fromkeys("‘’ʼ´`", "'"), **dict.fromkeys("“”„", '"')})


def fold(text: str) -> str:
    """Remove the differences of case, ligatures and typography from a text."""
    text = re.sub("[\xad\u200b\ufeff]", "", text.translate(_PLAIN))
    return unicodedata.normalize("NFKC", text).casefold()


def numbers(text: str) -> set[Decimal]:
    """Return every value that a number in the text could have: `1.234` is both 1234 and 1.234."""
    # A no-break space always joins groups of digits. A plain one may also separate two columns.
    text = fold(re.sub("(?<=[0-9])[\xa0\u2009\u202f](?=[0-9]{3}(?![0-9]))", "'", text))
    found: set[Decimal] = set()
    joined_until = 0
    for token in _DIGITS.finditer(text):
        start, end = token.span()
        before = text[max(start - 12, 0) : start]
        if _IN_A_WORD.search(before) and not _AFTER_CURRENCY.search(before):
            continue
        if end <= joined_until and token[0].startswith("0"):
            continue
        ends = [end]
        if end - start <= 3 and token[0].isdigit():
            while len(ends) < 7 and (group := _NEXT_GROUP.match(text, ends[-1])):
                joined_until = group.end()
                ends.append(joined_until)
            # No number starts with a zero, so a group that does belongs to the one before.
            ends = [end for end in ends[:-1] if not text.startswith(" 0", end)] + ends[-1:]
        for end in ends:
            written = text[start:end]
            signs = _signs(before, written, text[end : end + 12])
            found.update(value if sign > 0 else value.copy_negate() for value in _readings(written) for sign in signs)
    return found


def dates(text: str) -> set[tuple[int, int, int]]:
    """Return every (year, month, day) that a date in the text could mean. A two-digit year is not expanded."""
    text = _RANGE.sub(" ", re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFD", fold(text))))
    text = unicodedata.normalize("NFC", text)
    return {
        (int(found["year"]), month, int(found["day"]))
        for form in _DATES
        for found in form.finditer(text)
        if (month := int(found["month"]) if found["month"].isdigit() else _MONTHS.get(found["month"]))
    }


@lru_cache(maxsize=4096)
def _readings(written: str) -> frozenset[Decimal]:
    matches = filter(None, (form.fullmatch(written) for form in _FORMS))
    return frozenset(Decimal(f"0{re.sub('[^0-9]', '', found[1])}.{found[2] or 0}") for found in matches)


def _signs(before: str, written: str, after: str) -> tuple[int, ...]:
    if _MINUS_BEFORE.search(before) or _MINUS_AFTER.match(after):
        return (-1,)
    if _OPEN.search(before) and _CLOSE.match(after):
        return (1, -1) if written.isdigit() else (-1,)  # (3) is as often an aside as a loss.
    # A dash that stands apart may be a minus, or only punctuation.
    return (1, -1) if _DASH_BEFORE.search(before) or _DASH_AFTER.match(after) else (1,)
