"""How numbers read, in the terminal and in the report alike."""


def amount(weight: float, digits: int = 4) -> str:
    """A count, which row weights can make a fraction."""
    is_whole = 10 ** (digits - 1) <= abs(weight) < 1e15
    return f"{weight:,.0f}" if is_whole else f"{weight:.{digits}g}"


def moment(time: str | float) -> str:
    """A date as it is written, or the number that stands for a time."""
    return time if isinstance(time, str) else f"{time:.12g}"
