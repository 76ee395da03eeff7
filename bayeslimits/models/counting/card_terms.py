"""What a model remembers of its datacard, so that several can be merged as Combine's `combineCards.py` would."""

from dataclasses import dataclass


@dataclass(frozen=True)
class CardTerms:
    """How a datacard defined its names. None of this changes the card's own likelihood.

    Attributes
    ----------
    kinds : tuple of pairs
        Each name, with the type of the line that decides its meaning: `param`, `extArg`, `rateParam` or a row's type.
    frozen : tuple of str
        The nuisances that `nuisance edit freeze` holds fixed.
    wide_edits : tuple of tuple of str
        The words of each edit that names no channel, and so would reach every card of a merged one.
    undefined : tuple of str
        The arguments of formulas that another card must define.
    is_part : bool
        Whether the card was read for a combination, so that it may lack a signal or leave names undefined.
    """

    kinds: tuple[tuple[str, str], ...] = ()
    frozen: tuple[str, ...] = ()
    wide_edits: tuple[tuple[str, ...], ...] = ()
    undefined: tuple[str, ...] = ()
    is_part: bool = False
