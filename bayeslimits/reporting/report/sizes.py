"""The size of a systematic uncertainty, and its prior, as a table shows them."""

import numpy as np

from bayeslimits.reporting.text.prose import MISSING, Number, Prose, pieces, with_numbers
from bayeslimits.reporting.text.rounding import significant

_PRIOR_DIGITS = 4
"""A table is for comparing sizes, and the input keeps the other digits."""


def percent(share: float, sign: str = "+") -> str:
    if np.isnan(share):
        return "?"
    text = significant(float(f"{100 * share:.2g}"), 2) if abs(share) >= 0.001 else f"{100 * share:z.2f}"
    return "0" if not float(text) else f"{sign * bool(share > 0)}{text}%"


def down_and_up(shares: np.ndarray) -> Number:
    return Number(", ".join(map(percent, shares)) if np.nan_to_num(shares).any() else MISSING)


def prior_cell(words: str) -> Prose:
    def brief(number: Number) -> Number:
        is_real = "." in number.text and "%" not in number.text
        return (
            Number(f"{float(number.text):{'+' * number.text.startswith('+')}.{_PRIOR_DIGITS}g}") if is_real else number
        )

    return tuple(brief(piece) if isinstance(piece, Number) else piece for piece in pieces(with_numbers(words)))
