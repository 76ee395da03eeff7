"""What the names of several datacards mean together: the same as in the card that `combineCards.py` makes of them."""

import math
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from itertools import permutations

from bayeslimits._core.messages import ADVICE, some
from bayeslimits.errors import InputError, unknown
from bayeslimits.models.constraints import Constraint, Fixed, Free, Normal, Sideband
from bayeslimits.models.counting.card_terms import CardTerms
from bayeslimits.models.counting.description import Counting
from bayeslimits.models.counting.formula import Formula

_FREE = ("extArg", "rateParam")
"""The types of line that define a name without constraining it."""


@dataclass(frozen=True)
class _Claim:
    """What one card says about a name."""

    label: str
    kind: str
    meaning: Constraint
    is_frozen: bool


def starting_value(constraint: Constraint) -> float:
    """Where Combine starts a nuisance, and so where `freeze` holds it."""
    return constraint.count + 1.0 if isinstance(constraint, Sideband) else constraint.nominal


def uncut(constraint: Constraint) -> Constraint:
    """A Gaussian without its range, in which the lines that share a name may differ. Others are unchanged."""
    return replace(constraint, lower=-math.inf, upper=math.inf) if isinstance(constraint, Normal) else constraint


def names_in(card: Counting) -> set[str]:
    """Every name that a datacard defines or uses, whether or not it floats there."""
    return {*dict(_terms(card).kinds), *card.undefined} - {card.parameter.name}


def agreed_cards(
    cards: Mapping[str, Counting], is_shared: Callable[[str], bool]
) -> tuple[dict[str, Counting], list[str]]:
    """The cards by label, with one constraint for each shared name, and notes on what one of them had to give up."""
    _refuse_undefined(cards, is_shared)
    _refuse_stray_edits(cards, is_shared)
    _refuse_unlike_formulas(cards, is_shared)
    claims: dict[str, list[_Claim]] = {}
    for label, card in cards.items():
        kinds, frozen = dict(_terms(card).kinds), set(_terms(card).frozen)
        for n in (n for n in card.nuisances if n.name in kinds and not n.built_in and is_shared(n.name)):
            claims.setdefault(n.name, []).append(_Claim(label, kinds[n.name], n.constraint, n.name in frozen))
    notes = _signal_notes(cards.values())
    agreed = {name: _agreed(name, own, notes) for name, own in claims.items() if len(own) > 1}
    merged = {}
    for label, card in cards.items():
        changed = card.with_constraints({n.name: agreed[n.name] for n in card.nuisances if n.name in agreed})
        # What a card said about its parameters may not be true beside the others.
        outdated = parameter_notes([card])
        merged[label] = replace(changed, notes=tuple(note for note in card.notes if note not in outdated))
    return merged, [*parameter_notes(merged.values()), *notes]


def parameter_notes(cards: Collection[Counting]) -> list[str]:
    """Remarks on the free parameters without a range, and on those that change nothing in any of the cards."""
    notes = []
    free = {n.name: n.constraint for card in cards for n in card.floating if isinstance(n.constraint, Free)}
    if unbounded := [name for name, constraint in free.items() if constraint.lower == -math.inf]:
        notes.append(f"As in Combine, these have no range and may be negative: {some(unbounded)}.")
    named = {name: None for card in cards for name, kind in _terms(card).kinds if kind in ("param", "rateParam")}
    if idle := [name for name in named if not any(card.reach_of(name) for card in cards)]:
        notes.append(f"These param or rateParam lines change no yield: {some(idle)}. {ADVICE}Check their names.")
    return notes


def _terms(card: Counting) -> CardTerms:
    return card.card_terms or CardTerms()


def _agreed(name: str, claims: list[_Claim], notes: list[str]) -> Constraint:
    params, external, rates = ([c for c in claims if c.kind == kind] for kind in ("param", *_FREE))
    rows = [claim for claim in claims if claim.kind not in ("param", *_FREE)]
    if rows and not params and (free := external or rates):
        raise _clash(name, rows[0], free[0])
    chosen = (params or rows or external[::-1] or rates)[0]
    for other in params + rows:
        measure = starting_value if chosen.is_frozen or other.is_frozen else uncut
        if measure(chosen.meaning) != measure(other.meaning):
            raise _clash(name, chosen, other)
    if frozen := [claim.label for claim in claims if claim.is_frozen]:
        fixed = Fixed(starting_value(chosen.meaning))
        if any(claim.meaning != fixed for claim in claims):
            notes.append(f"{frozen[0]} freezes {name}, so as in Combine it is {fixed} in all cards.")
        return fixed
    meaning = chosen.meaning
    if isinstance(meaning, Normal):
        if not params:
            # A name that is lnN in one card and a shape in another becomes `shape?`, which has lnN's wider range.
            meaning = replace(
                meaning, lower=min(c.meaning.lower for c in rows), upper=max(c.meaning.upper for c in rows)
            )
        for own in (claim.meaning for claim in rows if claim.kind == "trG"):
            meaning = replace(meaning, lower=max(meaning.lower, own.lower), upper=min(meaning.upper, own.upper))
    rivals = params or external + rates
    if any((claim.meaning.lower, claim.meaning.upper) != (meaning.lower, meaning.upper) for claim in rivals):
        notes.append(f"The cards disagree on the range of {name}; as in Combine, {chosen.label} decides: {meaning}.")
    return meaning


def _clash(name: str, first: _Claim, second: _Claim) -> InputError:
    sides = (f"{claim.label} has it as {claim.kind}, {claim.meaning}" for claim in (first, second))
    return InputError(
        f"{name!r} cannot be shared: {', and '.join(sides)}. Make them agree, or add --independent {name}"
    )


def _refuse_undefined(cards: Mapping[str, Counting], is_shared: Callable[[str], bool]) -> None:
    defined = dict.fromkeys(name for card in cards.values() for name, _ in _terms(card).kinds)
    for label, card in cards.items():
        for name in card.undefined:
            if name not in defined:
                raise InputError(f"{label}: {unknown('formula argument', name, defined)}")
            if not is_shared(name):
                raise InputError(f"{label}: a formula uses {name!r}, which another card defines; add --shared {name}")


def _refuse_unlike_formulas(cards: Mapping[str, Counting], is_shared: Callable[[str], bool]) -> None:
    """Combine would keep one definition and silently drop the other."""
    first: dict[str, tuple[str, object]] = {}
    for label, card in cards.items():
        meanings: dict[str, object] = {nuisance.name: None for nuisance in card.nuisances}
        for value in card.derived:
            if isinstance(formula := value.function, Formula):
                placed = formula.renamed(formula.arguments)
                meanings[value.name] = placed.form, placed.numbers
        for name, meaning in meanings.items():
            other, theirs = first.setdefault(name, (label, meaning))
            if theirs != meaning and is_shared(name):
                raise InputError(
                    f"{name!r} cannot be shared, since {other} and {label} do not define it by the same formula. "
                    f"Make them agree, or add --independent {name}"
                )


def _refuse_stray_edits(cards: Mapping[str, Counting], is_shared: Callable[[str], bool]) -> None:
    """Each card's edits were made when it was read, but in a merged card some would change the other cards too."""
    for (label, card), (other, neighbour) in permutations(cards.items(), 2):
        ours, theirs = _terms(card), _terms(neighbour)
        for words in ours.wide_edits:
            pattern = re.compile(re.escape(words[1]) if words[0] == "rename" else words[1])
            reached = {name: kind for name, kind in theirs.kinds if pattern.fullmatch(name) and is_shared(name)}
            edit = f"'nuisance edit {' '.join(words)}' in {label}"
            if words[0] == "freeze":
                reached = _left_unfrozen(reached, pattern, ours, theirs, edit)
            if reached and words not in theirs.wide_edits:
                raise InputError(
                    f"in a merged card, {edit} would also change {some(sorted(reached))} of {other}; "
                    "put that line into both cards, or make it match only its own card's names"
                )


def _left_unfrozen(
    reached: dict[str, str], pattern: re.Pattern[str], ours: CardTerms, theirs: CardTerms, edit: str
) -> dict[str, str]:
    """Those of the other card's names that a merged card would freeze, and that are not frozen already."""
    own = {kind for name, kind in ours.kinds if name in ours.frozen and pattern.fullmatch(name)}
    free = {name: kind for name, kind in reached.items() if kind in _FREE and name not in ours.frozen}
    # A free parameter that matches keeps the rows from being searched.
    if free and own and own.isdisjoint(_FREE):
        raise InputError(f"in a merged card, {edit} would freeze {some(free)} and no row; narrow its pattern")
    searched = reached if own.isdisjoint(_FREE) else free
    return {name: kind for name, kind in searched.items() if name not in (*ours.frozen, *theirs.frozen)}


def _signal_notes(cards: Collection[Counting]) -> list[str]:
    signals, backgrounds = (
        {sample.name for card in cards for sample in card.samples if sample.signal == wanted}
        for wanted in (True, False)
    )
    if both := sorted(signals & backgrounds):
        return [f"These are a signal in one card and a background in another, which Combine refuses: {some(both)}."]
    return []
