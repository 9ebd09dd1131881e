"""How the keys in one input find the things of another: images, classes, videos, cameras or embeddings.

A key can be read in several ways, such as an id or a file name, but a whole column must be read in one. Rows stream,
so each key takes the first reading that fits it, and a tally notes what speaks against each reading. The tally
adds up over batches and shards, and `Join.check` judges it at the end.
"""

import functools
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.arrays import Array, Bools, Ints
from fastmetrics.core.errors import InputError
from fastmetrics.core.kernel import kernel
from fastmetrics.io.arrow import take, text_buffers, to_numpy, validity
from fastmetrics.io.batch import Batch, Values
from fastmetrics.io.categories import Categories
from fastmetrics.io.codebook import ABSENT, Index
from fastmetrics.io.spans import text_at
from fastmetrics.io.spelling import Spellings

STEM = "stem"  # under this reading a key may also keep the extension of its file
_MEDIA = r"(?i)\.(jpe?g|png|bmp|tiff?|webp|gif|p[gp]m|dcm|mp4|avi|mkv|mov|webm|mpe?g|wav|flac|m4a|mp3)$"
_SEVERAL = -2  # in place of a place: the key fits more than one thing
_SLASHES = tuple(b"/\\")
_DOT, _NINE = b".9"


class _SmallIntegers:
    """Finds integer ids in a table, without spelling them out."""

    _LIMIT = 1 << 22  # ids under this have at most seven digits

    def __init__(self, ids: pa.Array) -> None:
        are_integers = to_numpy(pc.match_substring_regex(ids, r"^(0|[1-9]\d{0,6})$")).all()
        numbers = to_numpy(ids.cast(pa.int64())) if are_integers else np.empty(0, int)
        places = np.flatnonzero(numbers < self._LIMIT)
        self._table = np.zeros(numbers[places].max(initial=0) + 1, np.int32)  # each id's place plus 1; 0 for no id
        self._table[numbers[places]] = places + 1

    def find(self, values: Values) -> Ints | None:
        """None unless all are there."""
        if isinstance(values, pa.Array) and pa.types.is_integer(values.type) and not values.null_count:
            values = to_numpy(values)
        if not isinstance(values, np.ndarray) or values.dtype.kind != "i" or values.ndim != 1 or not len(values):
            return None
        if values[values.argmin()] < 0 or values[values.argmax()] >= len(self._table):
            return None
        entries = self._table.take(values)
        return entries - np.int32(1) if entries.all() else None


class Join:
    def __init__(self, what: str, readings: Mapping[str, pa.Array], *, option: str = "", exact: bool = False) -> None:
        """`readings` has each thing's key under each reading, or a null. The first is "id", whose keys are distinct.

        `option` chooses a reading. With `exact`, a key may differ from a known one in spelling alone.
        """
        self._what = what
        self._readings = readings
        self._option = option
        self._exact = exact
        self._indexes: dict[str, Index] = {}
        self._raised_by_ids: dict[tuple[str, ...], dict[str, Bools | None]] = {}

    def _index(self, reading: str) -> Index:
        if reading not in self._indexes:
            self._indexes[reading] = Index(self._readings[reading], if_repeated=_SEVERAL)
        return self._indexes[reading]

    def _places_under(self, reading: str, keys: pa.Array) -> Ints:
        index = self._index(reading)
        places = index.find(keys)
        if reading == STEM:
            unknown = np.flatnonzero(places == ABSENT)
            if len(unknown):
                places[unknown] = index.find(without_extension(take(keys, unknown)))
        return places

    def find(
        self, batch: Batch, role: str, column: Categories, tally: Counter[str], preferred: Sequence[str] = ()
    ) -> Ints:
        """The place of each of the batch's distinct keys, or ABSENT.

        Where the format or an option tells the reading, `preferred` lists those to try, and the first that fits wins.
        """
        by_reading = {reading: self._places_under(reading, column.keys) for reading in preferred or self._readings}
        places, *fallbacks = by_reading.values()
        for fallback in fallbacks:
            places = np.where(places == ABSENT, fallback, places)
        is_ambiguous = places == _SEVERAL
        if is_ambiguous.any():
            row = np.argmax(column.translate(is_ambiguous))
            key = column.keys[int(column.codes[row])].as_py()
            raise batch.error(role, row, f"{key!r} fits more than one {self._what}. Write its whole name, or its id.")
        if len(self._readings) > 1:
            objections = self._objections(by_reading, places, trusted=bool(preferred))
            tally.update([objection for objection, keys in objections.items() if keys.any()])
        if not self._exact and (places == ABSENT).any():
            for spellings in self._spellings:
                spellings.refuse_misspelt(batch, role, column, places)
        return places

    def find_numbers(self, values: Values, tally: Counter[str], preferred: Sequence[str] = ()) -> Ints | None:
        """A quick `find` for each row, if the column holds integers that are all ids."""
        if preferred and preferred[0] != "id":
            return None
        places = self._numbers.find(values)
        if places is None:
            return None
        for objection, things in self._objections_to_ids(tuple(preferred)).items():
            if things is None or things.take(places).any():
                tally[objection] = 1
        return places

    def check(self, tally: Mapping[str, int]) -> None:
        """Refuse a column that no one reading fits, or that two fit with different results."""
        fitting = [reading for reading in self._readings if not tally.get(self._objection("misses", reading))]
        rivals = [reading for reading in fitting if tally.get(self._objection("differs", reading))]
        fix = f"Say which with `{self._option}`." if self._option else "Write them all one way."
        if not fitting:
            ways = " or ".join(self._readings)
            raise InputError(f"The {self._what} keys are mixed: no one way to read them, by {ways}, fits all. {fix}")
        if rivals:
            raise InputError(f"The {self._what} keys all fit by {rivals[0]}, but some name another by id. {fix}")

    def _objection(self, kind: str, reading: str) -> str:
        return f"{self._what} {reading} {kind}"

    def _objections(self, by_reading: Mapping[str, Ints], places: Ints, *, trusted: bool) -> dict[str, Bools]:
        """The keys that a reading misses though another fits them, and those that it takes for something else."""
        objections = {}
        for reading in self._readings:
            read_as = by_reading.get(reading, np.full_like(places, ABSENT))
            differs = (read_as >= 0) & (read_as != places)
            misses = (read_as < 0) & (places >= 0)
            if trusted:  # `places` is then right, so a reading that differs is no rival but a misfit
                misses |= differs
            objections[self._objection("misses", reading)] = misses
            objections[self._objection("differs", reading)] = differs
        return objections

    def _objections_to_ids(self, preferred: tuple[str, ...]) -> dict[str, Bools | None]:
        """For each objection that an id can raise, the things whose ids do. None stands for all."""
        if preferred not in self._raised_by_ids:
            ids = self._readings["id"]
            by_reading = {reading: self._index(reading).find(ids) for reading in preferred or self._readings}
            objections = self._objections(by_reading, by_reading["id"], trusted=bool(preferred))
            raised = {name: None if things.all() else things for name, things in objections.items() if things.any()}
            self._raised_by_ids[preferred] = raised
        return self._raised_by_ids[preferred]

    @functools.cached_property
    def _numbers(self) -> _SmallIntegers:
        return _SmallIntegers(self._readings["id"])

    @functools.cached_property
    def _spellings(self) -> list[Spellings]:
        return [Spellings(known, self._what) for known in self._readings.values()]


def without_extension(names: pa.Array) -> pa.Array:
    """Only that of an image, a video or a sound goes, since a name may have a dot of its own."""
    return pc.replace_substring_regex(names, _MEDIA, "")


def stems(paths: pa.Array) -> pa.Array:
    """File names without folder or extension. Digits after a dot are no extension."""
    offsets, data = text_buffers(paths)
    starts, stops = offsets[:-1].copy(), offsets[1:].copy()
    _narrow_to_stems(data, starts, stops)
    return text_at(data, starts, stops, validity(paths))


@kernel
def _narrow_to_stems(data: Array, starts: Ints, stops: Ints) -> None:
    """Narrow each span of `data` from a path to its stem, reading from the right."""
    for i in range(len(starts)):
        in_last_part = True  # only the last dot can start an extension
        has_letter = False
        for at in range(stops[i] - 1, starts[i] - 1, -1):
            if data[at] in _SLASHES:
                starts[i] = at + 1
                break
            if data[at] == _DOT:
                if in_last_part and has_letter:
                    stops[i] = at
                in_last_part = False
            has_letter |= data[at] > _NINE
