"""The whole set, from all shards: who is who, and how many pairs there are."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from fastmetrics.core.arrays import Bools, Ints
from fastmetrics.core.errors import InputError
from fastmetrics.engine.state import in_one_input
from fastmetrics.face.all_pairs.groups import PairGroups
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
    groups: dict[str, PairGroups]  # of each slicing
    failed: Bools  # the rows that match nothing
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

        images = np.bincount(person)
        genuine = int(images @ (images - 1)) // 2
        impostors = math.comb(len(person), 2) - genuine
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
            groups={column: PairGroups(person, codes, len(values)) for column, (values, codes) in slicings.items()},
            failed=np.concatenate([block.failures for block in blocks]),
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
