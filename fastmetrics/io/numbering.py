"""Class numbers that one side counts differently from the other."""

from collections.abc import Mapping, Sequence, Set

from fastmetrics.core.errors import listed

_COCO_91 = [number for number in range(1, 91) if number not in (12, 26, 29, 30, 45, 66, 68, 69, 71, 83)]
_TABLES = {"coco80to91": dict(enumerate(_COCO_91)), "coco91to80": {number: i for i, number in enumerate(_COCO_91)}}
_SHIFTS = {"none": 0, "minus1": -1, "plus1": 1}
PREDICTED = "predicted class "  # starts a tally's key for each class that occurs


def renumbered(number: int, how: str) -> int | None:
    return number + _SHIFTS[how] if how in _SHIFTS else _TABLES[how].get(number)


def predicted_numbers(tally: Mapping[str, int]) -> set[int]:
    return {int(key.removeprefix(PREDICTED)) for key in tally if key.startswith(PREDICTED)}


def better_numbering(true: Set[int], predicted: Set[int], *, only_within: bool = False) -> str | None:
    """A renumbering under which the predicted classes cover more of the true ones, if some are not true ones now.

    With `only_within`, it must also turn them all into true ones.
    """
    if predicted <= true or len(true) < 2:
        return None
    best = None
    most_covered = len(predicted & true)
    for how in ("minus1", "plus1", *_TABLES):
        numbers = {renumbered(number, how) for number in predicted}
        if None in numbers:
            continue
        if only_within and not (numbers <= true and len(numbers) > 1):
            continue
        covered = len(numbers & true)
        if covered > most_covered:
            best = how
            most_covered = covered
    return best


def whole_numbers(names: Sequence[str | None]) -> list[int] | None:
    """`names` as numbers, if they all are."""
    return [int(str(name)) for name in names] if all(str(name).isdecimal() for name in names) else None


def shifted(true: Set[int], predicted: Set[int], fix: str) -> str:
    return (
        f"The predicted classes, {listed(sorted(predicted), 5)}, seem to be numbered differently from the true ones, "
        f"{listed(sorted(true), 5)}. {fix}"
    )
