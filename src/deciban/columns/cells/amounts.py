"""What banks and accounts write around the digits of a number: signs and currencies."""

import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

# ISO 4217, and the usual abbreviations. Any letters would let "5 kg" pass for "5 g".
_CODES = """AED AFN ANG AOA ARS AUD AWG AZN BBD BDT BGN BHD BIF BMD BND BRL BSD BTC BTN BWP BYN BZD
CAD CDF CHF CLP CNH CNY CRC CZK DJF DKK DZD EGP ERN ETB EUR FJD FKP GBP GHS GIP GMD GNF GTQ GYD HKD
HNL HRK HTG HUF IDR ILS INR IQD IRR ISK JMD JOD JPY KES KGS KHR KMF KPW KRW KWD KYD KZT LAK LBP LKR
LRD LSL LYD MDL MGA MKD MMK MNT MRU MUR MVR MWK MXN MYR MZN NAD NGN NIO NIS NOK NPR NZD OMR PAB PGK
PKR PLN PYG QAR RMB RON RSD RUB RWF SAR SBD SCR SDG SEK SGD SHP SLE SRD SSP STN SYP SZL THB TJS TMT
TND TRY TTD TWD TZS UAH UGX USD UYU UZS VES VND VUV WST XAF XCD XOF XPF YER ZAR ZMW
kr Kr Dkr dkr Nkr nkr Skr skr zł zl Kč Kc Ft lei Lei лв руб р грн дин din kn TL Rs Rp Fr SFr Sfr sFr
Ksh KSh Tk Dh Dhs DH FCFA CFA S/ Bs Gs đ 円 元 원 บาท تومان ریال ر.س د.إ
eur usd gbp chf sek nok dkk pln Euro Euros euro euros"""
# These also start the names of things, as in "RM 101", "TOP 40" and "PHP 8.1".
_WORDS = "ALL AMD BAM BOB COP CUP CVE DOP GEL MAD MOP PEN PHP SOS TOP R RM KM"
_DOUBTFUL = frozenset(_WORDS.split())
_CURRENCIES = frozenset(_CODES.split()) | _DOUBTFUL
_SYMBOL = re.compile(r"[A-Z]{0,3}(\W)|(\$) ?[A-Z]{1,3}")  # As in US$, CN¥ and $ CA.
_SIDES = dict.fromkeys(("DR", "Dr", "dr", "DB", "Db", "OD", "DEBIT", "Debit", "debit"), -1)
_SIDES |= dict.fromkeys(("CR", "Cr", "cr", "CREDIT", "Credit", "credit"), 1)
_LETTERS = {"D": -1, "C": 1, "S": -1, "H": 1}  # The last two are German: Soll and Haben.
_SIDE = re.compile(r"(?<![A-Za-z])\(?([A-Za-z]{1,6})\.?\)?")
_SIGNS = re.compile(r"[-+()<>%]")
_ORDERS = {"|": 0, "-|": -1, "+|": 1, "|-": -1, "|+": 1, "(|)": -1, "<|>": -1}
_DIGITS = "|"


class Dress(NamedTuple):
    """What the marks around some digits say."""

    sign: str
    is_percent: bool
    currency: str
    side: int
    """-1 for a debit, 1 for a credit, and 0 where it says neither."""
    needs_cents: bool
    """Whether it is no amount without them, as "65+" and "12 C" are not."""
    may_be_code: bool
    """Whether it may be a name if it has neither cents nor thousands, as "INR042" may."""


def _is_currency(text: str) -> bool:
    if symbol := _SYMBOL.fullmatch(text):
        return unicodedata.category(symbol[1] or symbol[2]) == "Sc" or text in _CURRENCIES
    return text.removesuffix(".") in _CURRENCIES


@lru_cache(maxsize=1024)
def dress(before: str, after: str) -> Dress | None:
    """None if these are not the marks of an amount."""
    side, is_letter, marks = 0, False, f"{before}{_DIGITS}{after}"
    for word in _SIDE.finditer(marks):
        is_letter = word[1] in _LETTERS and word.start() > len(before) and "$" not in after
        if side := _LETTERS[word[1]] if is_letter else _SIDES.get(word[1], 0):
            marks = marks[: word.start()] + marks[word.end() :]
            break
    signs = "".join(re.findall(r"[-+()<>|]", marks))
    words = [part.strip() for half in marks.split(_DIGITS) for part in _SIGNS.split(half)]
    currencies = list(filter(None, words))
    if signs not in _ORDERS or _ORDERS[signs] * side < 0 or not all(map(_is_currency, currencies)):
        return None
    is_percent = "%" in marks
    if "%" in before or after.count("%") > 1 or len(currencies) > 2 or (is_percent and side):
        return None
    name = before.strip()
    is_name = name.rstrip("-.").isalpha() and name not in ("USD", "EUR", "GBP", "CHF")
    is_close = name == before and not name.endswith(".")
    return Dress(
        "-" if min(_ORDERS[signs], side) < 0 else "",
        is_percent,
        currencies[-1].removesuffix(".") if currencies else "",
        side,
        is_letter or signs == "|+" or after.strip() in ("R", "KM"),
        bool(is_name and (is_close or side)) or not _DOUBTFUL.isdisjoint(currencies),
    )
