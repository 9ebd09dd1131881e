"""Class numbers that one side counts differently from the other."""

from collections.abc import Mapping, Sequence, Set

from fastmetrics.core.errors import listed

_COCO_91 = [number for number in range(1, 91) if number not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]
_TABLES = {"coco80to91": dict(enumerate(_COCO_91)), "coco91to80": {own: i for i, own in enumerate(_COCO_91)}}
_SHIFTS = {"none": 0, "minus1": -1, "plus1": 1}
PREDICTED = "predicted class "  # starts a tally's key for each class that occurs


def renumbered(number: int, how: str) -> int | None:
    return number + _SHIFTS[how] if how in _SHIFTS else _TABLES[how].get(number)


def predicted_numbers(tally: Mapping[str, int]) -> set[int]:
    return {int(key.removeprefix(PREDICTED)) for key in tally if key.startswith(PREDICTED)}


def better_numbering(true: Set[int], predicted: Set[int], *, only_within: bool = False) -> str | None:
    """A renumbering under which the predicted classes cover more of the true ones, if some are strangers now.

    With `only_within`, it must also leave no stranger.
    """
    if predicted <= true or len(true) < 2:
        return None
    changed = {how: {renumbered(number, how) for number in predicted} for how in ("minus1", "plus1", *_TABLES)}
    changed = {
        how: own
        for how, own in changed.items()
        if None not in own and ((own <= true and len(own) > 1) or not only_within)
    }
    best = max(changed, key=lambda how: len(changed[how] & true), default=None)
    return best if best and len(changed[best] & true) > len(predicted & true) else None


def whole_numbers(names: Sequence[str | None]) -> list[int] | None:
    """`names` as numbers, if they all are."""
    return [int(str(name)) for name in names] if all(str(name).isdecimal() for name in names) else None


def shifted(true: Set[int], predicted: Set[int], fix: str) -> str:
    return (
        f"The predicted classes, {listed(sorted(predicted), 5)}, seem to be numbered differently from the true ones, "
        f"{listed(sorted(true), 5)}. {fix}"
    )
