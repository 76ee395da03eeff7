"""The two ways in which a request fails: the input is bad, or no trustworthy answer exists."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class BayesLimitsError(Exception):
    """Base of every error that the library raises on purpose."""


class InputError(BayesLimitsError, ValueError):
    """The input is wrong or unsupported. The command line exits with status 2."""


class NotApplicableError(InputError):
    """The method or study is sound, but not for this model."""


class NoAnswerError(BayesLimitsError):
    """The input is valid, but no trustworthy answer exists. The command line exits with status 3."""


class ImproperPosteriorError(NoAnswerError):
    """Likelihood times prior has no finite integral, or the figure depends on where it is cut off."""


class IntegrationError(NoAnswerError):
    """The nuisances could not be integrated out to a usable accuracy."""


@contextmanager
def located(place: object) -> Iterator[None]:
    """Put a file, line or key in front of any input error raised inside."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"{place}: {error}") from None


def unknown(what: str, name: str, known: Iterable[str], most: int = 16) -> InputError:
    """The error for a name that is not among `known`, with the nearest one, or else the first `most` of them."""
    names = list(known)
    by_folded = {candidate.casefold(): candidate for candidate in names}
    if nearest := get_close_matches(name.casefold(), by_folded, n=1):
        return InputError(f"unknown {what} {name!r}; did you mean {by_folded[nearest[0]]!r}?")
    listed = ", ".join(names[:most]) + (", ..." if len(names) > most else "")
    return InputError(f"unknown {what} {name!r}; " + (f"choose from {listed}" if names else "there are none"))
