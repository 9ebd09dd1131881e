"""Packed bits, compared by the CPU's population count. Counting is exact, so it is its own screen."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types

from fastmetrics.core.arrays import Array, Floats, Ints, rounded_up
from fastmetrics.core.intrinsics import I64, address, call_llvm, for_range, load_word, set_bits, splat, variable
from fastmetrics.core.kernel import intrinsic, kernel
from fastmetrics.search.exact import PANEL, Pairs, Vectors
from fastmetrics.search.ladder import Ladder
from fastmetrics.search.marks import count_marked, empty_marks, marked_pairs, trimmed
from fastmetrics.search.race import Race

_WORD_BYTES = 8
_LANES = 32  # gallery rows whose sums are in registers at a time


class HammingScan:
    """A `devices.Scan` of bytes. A score is minus the number of bits that differ."""

    raises_cuts = False

    def __init__(self, probes: Vectors) -> None:
        self._probes = probes
        self._words = _as_words(probes.values)

    def reaching(self, gallery: Vectors, rows: Ints, cuts: Floats, race: Race | None = None) -> Iterator[Pairs]:
        words = self._words.shape[1]
        padded = np.zeros((rounded_up(len(rows), PANEL), words), np.uint64)
        padded[: len(rows)] = _as_words(gallery.values[rows])
        panels = np.ascontiguousarray(padded.reshape(-1, _LANES, words).transpose(0, 2, 1))
        most_bits = np.floor(np.clip(-cuts, -1, 64 * words)).astype(np.int64)
        marks = empty_marks(len(rows), len(cuts))
        _mark(self._words, panels, most_bits, marks)
        trimmed(marks, len(rows), len(cuts))
        for pairs in marked_pairs(marks, count_marked(marks), rows):
            yield self.score(gallery, pairs.probe, pairs.row)

    def count(self, gallery: Vectors, rows: Ints, ladder: Ladder, *, dense: bool) -> Ints:
        counts = np.zeros(len(ladder.rungs), np.int64)
        for pairs in self.reaching(gallery, rows, ladder.lowest):
            ladder.add_tally(pairs, counts)
        return counts

    def score(self, gallery: Vectors, probe: Ints, row: Ints) -> Pairs:
        return hamming_scores(self._probes, gallery, probe, row)


def hamming_scores(probes: Vectors, gallery: Vectors, probe: Ints, row: Ints) -> Pairs:
    """NaN where a norm is, which marks a code that is missing. Any other norm is 1."""
    pairs = Pairs(probe.astype(np.int32, copy=False), row.astype(np.int32, copy=False), np.empty(len(row)))
    _score(probes, gallery, pairs)
    return pairs


def _as_words(codes: Array) -> Array:
    if padding := -codes.shape[1] % _WORD_BYTES:
        codes = np.pad(codes, [(0, 0), (0, padding)])
    return np.require(codes.view(np.uint64), requirements="A")


@kernel
def _score(probes: Vectors, gallery: Vectors, pairs: Pairs) -> None:
    width = probes.values.shape[1]
    whole = width - width % _WORD_BYTES
    for i in range(len(pairs.score)):
        probe, row = pairs.probe[i], pairs.row[i]
        left, right = address(probes.values, probe), address(gallery.values, row)
        bits = np.uint64(0)
        for byte in range(0, whole, _WORD_BYTES):
            bits += set_bits(load_word(left + byte) ^ load_word(right + byte))
        for byte in range(whole, width):
            bits += set_bits(np.uint64(probes.values[probe, byte] ^ gallery.values[row, byte]))
        pairs.score[i] = -np.float64(bits) * probes.norms[probe] * gallery.norms[row]


@intrinsic
def _within(_: Any, probe_at: Any, panel_at: Any, words: Any, most_bits: Any) -> Any:
    """A bit for each row of a (words, `_LANES`) panel that differs from the probe in `most_bits` or fewer."""
    lanes = ir.VectorType(I64, _LANES)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        probe, panel = builder.inttoptr(args[0], I64.as_pointer()), builder.inttoptr(args[1], lanes.as_pointer())
        total = variable(builder, lanes(None))
        with for_range(builder, args[2]) as word:
            own = splat(builder, builder.load(builder.gep(probe, [word])), _LANES)
            differing = builder.xor(own, builder.load(builder.gep(panel, [word]), align=_WORD_BYTES))
            counts = call_llvm(builder, f"llvm.ctpop.v{_LANES}i64", lanes, differing)
            builder.store(builder.add(builder.load(total), counts), total)
        is_within = builder.icmp_signed("<=", builder.load(total), splat(builder, args[3], _LANES))
        return builder.zext(builder.bitcast(is_within, ir.IntType(_LANES)), I64)

    return types.uint64(types.int64, types.int64, types.int64, types.int64), generate


@kernel
def _mark(probes: Array, panels: Array, most_bits: Ints, marks: Array) -> None:
    words = probes.shape[1]
    for panel in range(len(marks)):
        first, second = address(panels, 2 * panel), address(panels, 2 * panel + 1)
        for probe in range(len(probes)):
            low = _within(address(probes, probe), first, words, most_bits[probe])
            high = _within(address(probes, probe), second, words, most_bits[probe])
            marks[panel, probe] = low | (high << np.uint64(_LANES))
