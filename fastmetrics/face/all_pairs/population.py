"""The whole set, from all shards: who is who, and how many pairs there are."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Ints
from fastmetrics.core.errors import InputError
from fastmetrics.engine.state import in_one_input
from fastmetrics.face.all_pairs.options import AllPairsOptions
from fastmetrics.face.faces import Faces
from fastmetrics.face.identities import refuse_look_alikes
from fastmetrics.face.reader import FaceState
from fastmetrics.face.thresholds import resolvable, scores_needed
from fastmetrics.io.codebook import ABSENT, Codebook
from fastmetrics.report.slices import Slicing
from fastmetrics.search.exact import Vectors

# With so many impostor pairs, the FARs start at 1e-4 by default. Higher ones would keep too many scores.
_MANY_IMPOSTORS = 10**7
_HIGHEST_FAR_OF_MANY = 1e-4
_SPARE_IMPOSTORS = 5000  # the highest scores may all be of a few people, whom a replicate leaves out


@dataclass(kw_only=True)
class SetState(FaceState):
    blocks: list[Faces] = field(default_factory=list)


class Population(NamedTuple):
    blocks: list[Vectors]
    row: Ints  # each one's number in the input
    identity: pa.Array
    id: pa.Array
    person: Ints  # from 0; a row of nobody in particular has a code of its own
    slicings: dict[str, Slicing]
    impostors: int
    fars: Sequence[float]
    dropped: int

    @classmethod
    def of(cls, states: list[SetState], options: AllPairsOptions) -> Self:
        blocks = [block for state in states for block in state.blocks]
        if len({block.width for block in blocks}) != 1:
            raise InputError("embeddings: there is no usable row, or the shards' widths differ. Check the input.")
        identity = pa.concat_arrays([block.identity for block in blocks])
        people = Codebook()
        person = people.add(identity)
        refuse_look_alikes(people, options)
        person[person == ABSENT] = len(people) + np.arange(identity.null_count)

        [genuine], [impostors] = (counts.tolist() for counts in pair_counts(person, np.zeros_like(person)))
        if not genuine or not impostors:
            lacking = "impostor" if genuine else "genuine"
            raise InputError(f"embeddings: there is no {lacking} pair. Check the identities.")
        rows, slicings = in_one_input(states, [state.blocks for state in states], options.by)
        return cls(
            blocks=[block.vectors for block in blocks],
            row=rows,
            identity=identity,
            id=pa.concat_arrays([block.id for block in blocks]),
            person=person,
            slicings=slicings,
            impostors=impostors,
            fars=_default_fars(impostors) if options.far is None else options.far,
            dropped=sum(state.dropped for state in states),
        )

    @property
    def people(self) -> int:
        return int(self.person.max()) + 1

    @property
    def impostors_needed(self) -> int:
        """How many of the highest impostor scores settle every FAR."""
        return scores_needed(self.fars, self.impostors, "at_most")

    def impostors_kept(self, options: AllPairsOptions) -> int:
        """With those that a replicate's threshold may sink to. Its weights vary by about 2 / √people in all."""
        if not options.bootstrap:
            return self.impostors_needed
        return int(self.impostors_needed * (1 + 20 / math.sqrt(self.people))) + _SPARE_IMPOSTORS


def _default_fars(impostors: int) -> list[float]:
    highest = _HIGHEST_FAR_OF_MANY if impostors >= _MANY_IMPOSTORS else 1
    return [far for far in resolvable(impostors) if far <= highest]


def pair_counts(person: Ints, slices: Ints) -> tuple[Ints, Ints]:
    """The genuine and impostor pairs within each slice."""
    people_in_slices, images = np.unique((slices.astype(np.int64) << 32) + person, return_counts=True)
    genuine = np.zeros(slices.max() + 1, np.int64)
    np.add.at(genuine, people_in_slices >> 32, images * (images - 1) // 2)
    rows = np.bincount(slices)
    return genuine, rows * (rows - 1) // 2 - genuine
