"""Identities that would quietly merge different people, or split one."""

import numpy as np
import pyarrow as pa

from fastmetrics.core.errors import InputError
from fastmetrics.face.options import EmbeddingOptions
from fastmetrics.io.arrow import take, text_array
from fastmetrics.io.batch import Batch
from fastmetrics.io.codebook import Codebook
from fastmetrics.io.spelling import first_look_alikes, misspelt

JUNK = "-1"
_WORDS = ["unknown", "unlabelled", "unlabeled", "distractor", "none", "null", "n/a"]
_SUSPECTS = [JUNK, "", "nan", "NaN", "NA", "<NA>", *(f(word) for word in _WORDS for f in (str, str.upper, str.title))]


class Placeholders:
    """Identities that stand for nobody: those that `unlabelled` names, and the usual ones that it does not."""

    def __init__(self, options: EmbeddingOptions, *, has_junk: bool = False) -> None:
        """In retrieval, which `has_junk`, the identity −1 has a meaning of its own."""
        explained = list(map(str, options.unlabelled or ()))
        suspects = [word for word in _SUSPECTS if not (has_junk and word == JUNK)]
        if options.unlabelled == ():  # which says that all are real
            suspects = []
        self._explained = len(set(explained))
        self._book = Codebook(text_array(explained + suspects))

    def removed(self, identities: pa.Array, batch: Batch) -> pa.Array:
        """`identities`, with a null for each explained placeholder. Any other is an error."""
        codes = self._book.find(identities)
        if codes.max(initial=-1) < 0:
            return identities
        is_suspect = codes >= self._explained
        if is_suspect.any():
            row = int(is_suspect.argmax())
            value = identities[row].as_py()
            raise batch.error(
                "identity",
                row,
                f"{value!r} looks like a placeholder. Taken as one person, it would distort every figure. "
                f"If such rows are of nobody in particular, set unlabelled={value!r}.",
            )
        return take(identities, np.where(codes < 0, np.arange(len(codes)), -1))


def refuse_look_alikes(people: Codebook, options: EmbeddingOptions) -> None:
    """For one set whose identities tell its genuine pairs."""
    if not options.exact_names and (pair := first_look_alikes(people.keys)):
        raise InputError(f"embeddings: {misspelt(*pair, 'identity')}")
