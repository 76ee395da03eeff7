"""The choice of a figure's style and label, which can be passed around without loading matplotlib."""

from dataclasses import dataclass

from bayeslimits.errors import unknown

STYLES = ("ALICE", "ATLAS", "CMS", "DUNE", "LHCb")


@dataclass(frozen=True)
class Look:
    """An experiment's style and label for figures.

    Parameters
    ----------
    style : str, optional
        One of mplhep's styles: `ALICE`, `ATLAS`, `CMS`, `DUNE` or `LHCb`. Its fonts, ticks and title places are used.
    label : str
        Text above the axes, with its first word in bold, such as `CMS Preliminary`.
    """

    style: str | None = None
    label: str = ""

    def __post_init__(self) -> None:
        if self.style is not None and self.style not in STYLES:
            raise unknown("style", self.style, STYLES)


PLAIN = Look()
