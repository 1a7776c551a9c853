"""Write numbers with only the digits that they deserve."""

import math
import re
from collections.abc import Callable

UNKNOWN = "n/a"
CI = "95% interval "  # the label of an interval in a sentence
Format = Callable[[float], str]


def digits(value: float, significant: int = 3) -> str:
    """So many significant digits, with whole numbers unrounded and only tiny ones as powers."""
    if math.isnan(value):
        return UNKNOWN
    if math.isinf(value):
        return "no limit" if value > 0 else "no lower limit"
    if 0 < abs(value) < 1e-5:
        return f"{value:.{significant - 1}e}"
    rounded = float(f"{value:.{significant}g}")
    magnitude = math.floor(math.log10(abs(rounded))) if rounded else significant
    return f"{value + 0:,.{max(0, significant - 1 - magnitude)}f}"


def two_digits(value: float) -> str:
    """Two significant digits."""
    return digits(value, 2)


def count(value: float) -> str:
    """A whole number, with commas between the thousands."""
    return UNKNOWN if math.isnan(value) else f"{value:z,.0f}"


def statistic(value: float) -> str:
    """A count if it is whole, and otherwise one decimal."""
    return count(value) if float(value).is_integer() else f"{value:,.1f}"


def percent(share: float, decimals: int | None = None) -> str:
    """A share in percent: so many decimals, or else two digits, and more near 100%."""
    if math.isnan(share):
        return UNKNOWN
    if decimals is not None:
        return f"{100 * share:.{decimals}f}%"
    if 0.99 < share < 1:
        return f"{100 - float(digits(100 - 100 * share, 1)):g}%"
    return f"{digits(100 * share, 2)}%"


def points(difference: float, decimals: int | None = None, signed: bool = False) -> str:
    """A difference of two shares in percentage points: so many decimals, or else two digits."""
    if decimals is None or math.isnan(difference):
        return two_digits(100 * difference)
    return f"{100 * difference:{'+' if signed else ''}z.{decimals}f}"


def target(share: float) -> str:
    """A rate that the user chose, exactly: 0.001 is 0.1%."""
    return f"{100 * share:.10f}".rstrip("0").rstrip(".") + "%"


def years(value: float) -> str:
    """One decimal, or one digit for a number that is tiny or huge."""
    return f"{value:.1f}" if 0.05 <= abs(value) < 100 else digits(value, 1)


def interval(value: float, low: float, high: float, write: Format = digits, label: str = "") -> str:
    """'4.1 (3.2 to 5.0)', or the value alone if it has no interval."""
    if math.isnan(value) or math.isnan(low) or low == high == value:
        return write(value)
    middle, start, end = _distinct([value, low, high], write)
    return f"{middle} ({label}{start} to {end})"


def _distinct(values: list[float], write: Format) -> list[str]:
    """The numbers as written, with further decimals if a narrow interval would look like none."""
    texts = [write(value) for value in values]
    number = re.fullmatch(r"(-?[\d,]+\.?(\d*))(%?)", texts[1])
    if not number or not (shown := float(number[1].replace(",", ""))) or values[1] == values[2]:
        return texts
    unit = 100 ** round(math.log(shown / values[1], 100))  # 100 for a percentage
    for decimals in range(len(number[2]) + 1, len(number[2]) + 3):
        if texts[1] == texts[2]:
            texts = [f"{unit * value:,.{decimals}f}{number[3]}" for value in values]
    return texts


def plural(number: int, noun: str) -> str:
    """'1 image', or '1,200 images'."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def p_value(p: float) -> str:
    """One digit, or a bound for a tiny one."""
    return "<0.001" if p < 0.001 else digits(p, 1 if p < 0.01 else 2)
