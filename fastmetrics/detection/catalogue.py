"""How the ids in a section find the images and classes of the truth."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.arrays import Ints
from fastmetrics.core.errors import InputError, listed
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.sections import Section
from fastmetrics.detection.truth import TrueClasses
from fastmetrics.io import columns
from fastmetrics.io.arrow import take, text_array
from fastmetrics.io.batch import Batch
from fastmetrics.io.categories import complete_categories
from fastmetrics.io.codebook import ABSENT, Index
from fastmetrics.io.join import STEM, Join, stems
from fastmetrics.io.numbering import PREDICTED, better_numbering, predicted_numbers, renumbered, shifted, whole_numbers


def holds_text_ids(batch: Batch, role: str) -> bool:
    """Whether ids are stored as text on purpose, and not because their file has no types."""
    return not batch.separator and not columns.is_numeric(batch.columns[role])


class ImageFinder:
    def __init__(self, ids: pa.Array, files: pa.Array, reading: str | None = None, *, for_truth: bool = False) -> None:
        """`reading` is the one way to read the keys. With `for_truth`, they are read as ids if they can be."""
        self._ids = ids
        self._files = files
        self._reading = reading
        self._for_truth = for_truth
        self._stems = stems(pc.coalesce(files, ids))
        self._join = Join("image", {"id": ids, "file_name": files, STEM: self._stems}, option="match_images")

    def find(self, section: Section, tally: Counter[str]) -> Ints:
        """Each row's item."""
        readings = self._preferred_readings(section)
        items = self._join.find_numbers(section.columns["image_id"], tally, readings)
        if items is not None:
            return items

        given = complete_categories(section, "image_id")
        places = self._join.find(section, "image_id", given, tally, readings)
        if (places == ABSENT).any():
            row = int(given.translate(places == ABSENT).argmax())
            examples = listed(self._ids[:3].to_pylist())
            if len(self._ids) > 3:
                examples += " …"
            raise section.error(
                "image_id",
                row,
                f"the image {given.keys[int(given.codes[row])].as_py()!r} is not in the truth, whose images are "
                f"{examples}. Check the ids, and that the truth comes first; "
                "an image without objects can be listed through the `images` option.",
            )
        return given.translate(places)

    def _preferred_readings(self, section: Section) -> Sequence[str]:
        if self._reading:
            return [self._reading]
        if "image_id" in section.translated_roles:
            return ["id"]
        if section.named_by_file:
            return [STEM, "id"]
        return ["id", "file_name", STEM] if self._for_truth else []

    def check(self, tally: Counter[str]) -> None:
        self._join.check(tally)

    def ids_of(self, files: pa.Array) -> pa.Array | None:
        """The truth's ids for another list's file names; a name that it lacks stays. None if names do not tell."""
        if self._reading or _all_null(files):
            return None
        for listed_names, true_names in ((files, self._files), (stems(files), self._stems)):
            ids = _ids_by_name(listed_names, true_names, self._ids)
            if ids is not None:
                return pc.coalesce(ids, files)
        if files == self._files or _all_null(self._files):
            return None
        raise _other_names("images", files, self._files, "match_images")


class ClassFinder:
    def __init__(self, classes: TrueClasses, options: DetectionOptions) -> None:
        self._classes = classes
        self._options = options
        exact = options.exact_names or options.allow_unknown_classes
        self._join = Join("class", {"id": classes.ids, "name": classes.names}, option="match_classes", exact=exact)
        self._numbers = whole_numbers(classes.ids.to_pylist())
        # The tally then notes each predicted class number, so that `check` can see if they are all shifted.
        self._watches_numbers = self._numbers is not None and not (options.renumber or options.allow_unknown_classes)
        self._tally_keys = np.array([f"{PREDICTED}{number}" for number in self._numbers or ()], object)

    def find_true(self, section: Section) -> Ints:
        """Each object's label."""
        return self._find(section, Counter(), (), strict=True)

    def find_predicted(self, section: Section, tally: Counter[str]) -> Ints:
        """Each prediction's label. An unknown class is one past the last."""
        options = self._options
        names = self._classes.prediction_names
        strict = self._classes.declared and not options.allow_unknown_classes
        labels = self._find(
            section, tally, names, strict=strict, reading=options.match_classes, renumber=options.renumber
        )
        if self._watches_numbers and not names:
            present = np.flatnonzero(np.bincount(labels)[: len(self._classes.ids)])
            tally.update(self._tally_keys[present].tolist())
        return labels

    def _find(
        self,
        section: Section,
        tally: Counter[str],
        names: Sequence[str],
        *,
        strict: bool,
        reading: str | None = None,
        renumber: str | None = None,
    ) -> Ints:
        """With `names`, a number stands for that name. With `strict`, an unknown class is an error."""
        if "category_id" in section.translated_roles:
            names = ()
            readings = ["id"]
        elif names:
            readings = ["name"]
        elif reading:
            readings = [reading]
        elif columns.stored_as_numbers(section, "category_id"):
            readings = ["id", "name"]
        else:  # a name is text, even where it is a digit
            readings = []
        if not renumber:
            labels = self._join.find_numbers(section.columns["category_id"], tally, readings)
            if labels is not None:
                return labels

        given = complete_categories(section, "category_id")
        if renumber or names:
            keys = [_translated(key, renumber, names) for key in given.keys.to_pylist()]
            given = given._replace(keys=text_array(keys))
        places = self._join.find(section, "category_id", given, tally, readings)
        is_unknown = places == ABSENT
        if is_unknown.any():
            row_is_unknown = given.translate(is_unknown)
            if strict:
                row = int(row_is_unknown.argmax())
                key = given.keys[int(given.codes[row])].as_py()
                raise section.error("category_id", row, self._not_among(key, by_name=bool(names)))
            tally["unknown_class"] += int(row_is_unknown.sum())
            if self._watches_numbers:
                unknown_keys = take(given.keys, np.flatnonzero(is_unknown)).to_pylist()
                tally.update(PREDICTED + key for key in unknown_keys if key.isdecimal())
        return given.translate(np.where(is_unknown, np.int32(len(self._classes.ids)), places))

    def _not_among(self, key: str, *, by_name: bool) -> str:
        known = self._classes.names if by_name else self._classes.ids
        return (
            f"the class {key!r} is not among the truth's: {listed(known.to_pylist(), 8)}. If the ids are shifted, or "
            "are COCO's 80 against its 91, set `renumber`; to leave such predictions out, set `allow_unknown_classes`."
        )

    def check(self, tally: Counter[str], true_labels: Ints) -> None:
        self._join.check(tally)
        if self._numbers is None or not self._watches_numbers:
            return
        true = {self._numbers[label] for label in np.flatnonzero(np.bincount(true_labels)).tolist()}
        predicted = predicted_numbers(tally)
        if renumber := better_numbering(true, predicted, only_within=self._classes.declared):
            fix = f"Set renumber={renumber!r}; or 'none' if the numbers are right."
            raise InputError(shifted(true, predicted, fix))

    def ids_of(self, names: pa.Array) -> pa.Array | None:
        """The truth's ids for another list's class names; a name that it lacks stays. None if names do not tell."""
        classes = self._classes
        if self._options.match_classes or self._options.renumber or _all_null(names):
            return None
        ids = _ids_by_name(names, classes.names, classes.ids)
        if ids is not None:
            return pc.coalesce(ids, names)
        has_only_numbers = self._numbers is not None and classes.names == classes.ids
        if names == classes.names or has_only_numbers:
            return None
        raise _other_names("classes", names, classes.names, "match_classes")


def _all_null(names: pa.Array) -> bool:
    return bool(names.null_count == len(names))


def _ids_by_name(names: pa.Array, true_names: pa.Array, true_ids: pa.Array) -> pa.Array | None:
    """Each name's id, or a null. None if no name is known, or if two things of the truth share one."""
    stated = true_names.drop_null()
    if len(pc.unique(stated)) < len(stated):
        return None
    places = Index(true_names).find(names)
    return take(true_ids, places) if (places != ABSENT).any() else None


def _other_names(what: str, names: pa.Array, true_names: pa.Array, option: str) -> InputError:
    return InputError(
        f"The predictions list their own {what}, such as {listed(names[:2].to_pylist())}, which do not match the "
        f"truth's, such as {listed(true_names[:2].to_pylist())}. "
        f"Name them alike; or if the ids agree, set {option}='id'."
    )


def _translated(key: str, renumber: str | None, names: Sequence[str]) -> str:
    if not key.isdecimal():
        return key
    number = renumbered(int(key), renumber) if renumber else int(key)
    if number is None:
        return f"{key}, which {renumber} lacks"
    if 0 <= number < len(names):
        return names[number]
    return str(number) if renumber else key
