"""The classes of a label column, and which of them is the outcome of interest."""

from collections.abc import Sequence

import numpy as np

from rarefed_client.drafting.pool import MIN_PATIENTS, Levels, Pool, natural_order
from rarefed_client.tables.levels import truth_of
from rarefed_client.tables.table import counted, quoted
from rarefed_common.errors import DataError
from rarefed_common.limits import MAX_CLASSES
from rarefed_common.schema import COMPARISON, Labelling
from rarefed_common.spelling import level_key

_EVENTS = frozenset({"dead", "death", "deceased", "died", "expired", "malignant", "positive"})
_NON_EVENTS = frozenset({"alive", "control", "healthy", "negative", "normal", "survived"})


def draft_labelling(pool: Pool, positive: Sequence[str]) -> Labelling:
    """`positive` holds values of the label, or one comparison such as `>0`, or nothing."""
    levels = pool.levels
    if len(levels.keys) < 2:
        found = f"only the value {levels.texts[0]!r}" if levels.keys else "no values"
        raise DataError(f"The label {pool.name!r} has {found}, but a model needs two classes.")
    if not positive:
        return Labelling(label=pool.name, classes=_classes(pool))
    comparison = COMPARISON.fullmatch(positive[0]) if len(positive) == 1 else None
    if comparison and level_key(positive[0]) not in levels.keys:
        rule = f"{comparison[1]} {comparison[2]}"
        return Labelling(label=pool.name, classes=(f"not {rule}", rule), positive_when=rule)
    chosen = {position for value in positive for position in _positions(pool, value)}
    _refuse_other_spellings(pool, chosen)
    return _against_the_rest(pool, chosen)


def _classes(pool: Pool) -> tuple[str, ...]:
    levels = pool.levels
    if len(levels.keys) == 2:
        outcome = _outcome(levels)
        return levels.texts[1 - outcome], levels.texts[outcome]
    if len(levels.keys) > MAX_CLASSES or any(
        "." in key and key[-1].isdigit() for key in levels.keys
    ):
        raise DataError(
            f"The label {pool.name!r} has {len(levels.keys):,} values, which are no classes."
            "\nName another column, or make two classes with a comparison such as --positive '>7'."
        )
    for key, count in zip(levels.keys, levels.patients_with(), strict=True):
        if count < MIN_PATIENTS and not (key.isdecimal() and int(key) < MAX_CLASSES):
            part = next(part for part in pool.parts if key in part.values.keys)
            raise part.error_at(
                part.values.keys.index(key),
                f"is the label of only {counted(count, 'row')}, too few for a class.\nCorrect it, "
                f"list it under recode or missing in {part.origin.settings_name}, or name the "
                "outcome with --positive.",
            )
    return tuple(sorted(levels.texts, key=natural_order))


def named_outcome(keys: Sequence[str]) -> int | None:
    """Which of two classes is the outcome, if their names tell."""
    truths = [truth_of(key) for key in keys]
    first, second = (
        (None not in truths and bool(truth), key in _EVENTS, key not in _NON_EVENTS)
        for key, truth in zip(keys, truths, strict=True)
    )
    return None if first == second else int(second > first)


def _outcome(levels: Levels) -> int:
    if (named := named_outcome(levels.keys)) is not None:
        return named
    return max((0, 1), key=lambda i: (-levels.patients_with()[i], levels.keys[i]))


def _positions(pool: Pool, wish: str) -> list[int]:
    """The levels that `wish` names: one, or several with commas between them."""
    keys = pool.levels.keys
    values = wish.split(",")
    if level_key(wish) in keys and not all(level_key(value) in keys for value in values):
        values = [wish]
    truths = [truth_of(key) for key in keys]
    positions = []
    for key in map(level_key, values):
        if key in keys:
            positions.append(keys.index(key))
        elif None not in truths and truth_of(key) is not None:
            positions.append(truths.index(truth_of(key)))
        else:
            raise DataError(
                f"--positive {wish}: the label {pool.name!r} has no such value. "
                f"It has {quoted(pool.levels.texts, 8)}."
            )
    return positions


def _refuse_other_spellings(pool: Pool, chosen: set[int]) -> None:
    """With --positive 1, a file that says Alive and Expired would seem to have no case at all."""
    familiar = set().union(*(own for own in pool.levels_by_file if own & chosen))
    for part, own in zip(pool.parts, pool.levels_by_file, strict=True):
        if len(own) > 1 and not own & familiar:
            raise part.origin.error(
                f"the label holds {quoted(pool.levels.texts[i] for i in sorted(own))}, unlike the "
                f"other files.\nAdd its outcome to --positive, or use recode in "
                f"{part.origin.settings_name}."
            )


def _against_the_rest(pool: Pool, chosen: set[int]) -> Labelling:
    levels = pool.levels
    rest = [i for i in range(len(levels.keys)) if i not in chosen]
    if not rest:
        raise DataError(f"--positive names every value of {pool.name!r}. Leave one out.")
    events = sorted((levels.texts[i] for i in chosen), key=natural_order)
    common = np.flatnonzero(levels.patients_with() >= MIN_PATIENTS)
    listed = rest if len(levels.keys) == 2 else [i for i in rest if i in common]
    others = sorted((levels.texts[i] for i in listed), key=natural_order)
    event = " or ".join(events)
    other = others[0] if len(others) == 1 else f"not {event}"
    values = {other: others, event: events}
    return Labelling(
        label=pool.name,
        classes=(other, event),
        label_values={name: tuple(texts) for name, texts in values.items() if len(texts) > 1},
        other_labels=other if len(listed) < len(rest) else None,
    )
