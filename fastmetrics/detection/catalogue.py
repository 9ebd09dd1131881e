"""The images and classes of the truth, and how the ids in a batch find them."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from fastmetrics.core.arrays import Ints
from fastmetrics.core.errors import InputError, listed
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.requests import FILE_ROLE, LISTED_ROLE
from fastmetrics.io import columns
from fastmetrics.io.arrow import take, text_array
from fastmetrics.io.batch import Batch
from fastmetrics.io.categories import complete_categories
from fastmetrics.io.codebook import ABSENT, Index
from fastmetrics.io.join import STEM, Join, stems
from fastmetrics.io.numbering import PREDICTED, better_numbering, predicted_numbers, renumbered, shifted, whole_numbers


def id_kind(batch: Batch, role: str) -> str:
    """How ids are stored: "integers", "text", or "" in a file that has no types."""
    return "" if batch.separator else "integers" if columns.is_numeric(batch.columns[role]) else "text"


class Images:
    def __init__(self, ids: pa.Array, files: pa.Array, chosen: str | None = None, *, own: bool = False) -> None:
        """`chosen` is the one reading to use. `own` says that the keys are the truth's, and so ids if they can be."""
        self.ids, self._files, self._chosen, self._own = ids, files, chosen, own
        self._stems = stems(pc.coalesce(files, ids))
        self._join = Join("image", {"id": ids, "file_name": files, STEM: self._stems}, option="match_images")

    def find(self, batch: Batch, tally: Counter[str]) -> Ints:
        preferred = self._preferred(batch)
        if (numbered := self._join.find_numbers(batch.columns["image_id"], tally, preferred)) is not None:
            return numbered
        found = complete_categories(batch, "image_id")
        places = self._join.find(batch, "image_id", found, tally, preferred)
        if (places == ABSENT).any():
            row = np.argmax(found.translate(places == ABSENT))
            raise batch.error(
                "image_id",
                row,
                f"the image {found.keys[int(found.codes[row])].as_py()!r} is not in the truth, whose images are "
                f"{listed(self.ids[:3].to_pylist())}{' …' * (len(self.ids) > 3)}. "
                "Check the ids, and that the truth comes first; "
                "an image without objects can be listed through the `images` option.",
            )
        return found.translate(places)

    def _preferred(self, batch: Batch) -> Sequence[str]:
        if self._chosen:
            return [self._chosen]
        if f"{LISTED_ROLE} image_id" in batch.request.columns:
            return ["id"]
        if FILE_ROLE in batch.request.columns:
            return [STEM, "id"]
        return ["id", "file_name", STEM] if self._own else []

    def check(self, tally: Counter[str]) -> None:
        self._join.check(tally)

    def ids_of(self, files: pa.Array) -> pa.Array | None:
        """The truth's ids for another list's file names; a name that it lacks stays. None if names do not tell."""
        if self._chosen or files.null_count == len(files):
            return None
        for theirs, ours in ((files, self._files), (stems(files), self._stems)):
            is_distinct = len(pc.unique(ours.drop_null())) == len(ours) - ours.null_count
            if is_distinct and ((places := Index(ours).find(theirs)) != ABSENT).any():
                return pc.coalesce(take(self.ids, places), files)
        if files == self._files or self._files.null_count == len(self._files):
            return None
        raise _other_names("images", files, self._files, "match_images")


class Classes:
    def __init__(self, ids: pa.Array, names: pa.Array, *, declared: bool, options: DetectionOptions) -> None:
        """`declared` says that the truth lists its classes, so that a prediction can have no other."""
        self.ids, self.names, self._declared, self._options = ids, names, declared, options
        exact = options.exact_names or options.allow_unknown_classes
        self._join = Join("class", {"id": ids, "name": names}, option="match_classes", exact=exact)
        self._numbers = whole_numbers(ids.to_pylist())
        self._watched = self._numbers is not None and not (options.renumber or options.allow_unknown_classes)
        self._tally_keys = np.array([f"{PREDICTED}{number}" for number in self._numbers or ()], object)

    def find_true(self, batch: Batch) -> Ints:
        return self._find(batch, Counter(), (), strict=True)

    def find_predicted(self, batch: Batch, tally: Counter[str], names: Sequence[str]) -> Ints:
        """With `names`, a number stands for that name. An unknown class is one past the last."""
        options = self._options
        strict = self._declared and not options.allow_unknown_classes
        labels = self._find(batch, tally, names, strict=strict, chosen=options.match_classes, renumber=options.renumber)
        if self._watched and not names:
            present = np.flatnonzero(np.bincount(labels)[: len(self.ids)])
            tally.update(self._tally_keys[present].tolist())
        return labels

    def _find(
        self,
        batch: Batch,
        tally: Counter[str],
        names: Sequence[str],
        *,
        strict: bool,
        chosen: str | None = None,
        renumber: str | None = None,
    ) -> Ints:
        if f"{LISTED_ROLE} category_id" in batch.request.columns:
            names, preferred = (), ["id"]
        elif names or chosen:
            preferred = ["name" if names else str(chosen)]
        else:  # a name is text, even where it is a digit
            preferred = ["id", "name"] if id_kind(batch, "category_id") == "integers" else []
        if (
            not renumber
            and (numbered := self._join.find_numbers(batch.columns["category_id"], tally, preferred)) is not None
        ):
            return numbered

        found = complete_categories(batch, "category_id")
        if renumber or names:
            found = found._replace(
                keys=text_array([_translated(key, renumber, names) for key in found.keys.to_pylist()])
            )
        places = self._join.find(batch, "category_id", found, tally, preferred)
        if (places == ABSENT).any():
            unknown = found.translate(places == ABSENT)
            if strict:
                row = np.argmax(unknown)
                raise batch.error(
                    "category_id",
                    row,
                    f"the class {found.keys[int(found.codes[row])].as_py()!r} is not among the truth's: "
                    f"{listed((self.names if names else self.ids).to_pylist(), 8)}. If the ids are shifted, or "
                    "are COCO's 80 against its 91, set `renumber`; to leave such predictions out, "
                    "set `allow_unknown_classes`.",
                )
            tally["unknown_class"] += int(unknown.sum())
            strangers = take(found.keys, np.flatnonzero(places == ABSENT)).to_pylist()
            tally.update(PREDICTED + key for key in strangers if self._watched and key.isdecimal())
        return found.translate(np.where(places == ABSENT, np.int32(len(self.ids)), places))

    def check(self, tally: Counter[str], true_labels: Ints) -> None:
        self._join.check(tally)
        if self._numbers is None or not self._watched:
            return
        true = {self._numbers[label] for label in np.flatnonzero(np.bincount(true_labels)).tolist()}
        predicted = predicted_numbers(tally)
        if how := better_numbering(true, predicted, only_within=self._declared):
            raise InputError(shifted(true, predicted, f"Set renumber={how!r}; or 'none' if the numbers are right."))

    def ids_of(self, names: pa.Array) -> pa.Array | None:
        """The truth's ids for another list's class names; a name that it lacks stays. None if names do not tell."""
        if self._options.match_classes or self._options.renumber or names.null_count == len(names):
            return None
        places, is_distinct = Index(self.names).find(names), len(pc.unique(self.names)) == len(self.names)
        if is_distinct and (places != ABSENT).any():
            return pc.coalesce(take(self.ids, places), names)
        if names == self.names or (self._numbers is not None and self.names == self.ids):
            return None
        raise _other_names("classes", names, self.names, "match_classes")


def _other_names(what: str, theirs: pa.Array, ours: pa.Array, option: str) -> InputError:
    return InputError(
        f"The predictions list their own {what}, such as {listed(theirs[:2].to_pylist())}, which do not match the "
        f"truth's, such as {listed(ours[:2].to_pylist())}. Name them alike; or if the ids agree, set {option}='id'."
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
