"""Where a scan runs, and how work is cut up to suit that."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Protocol

from fastmetrics.core.arrays import Floats, Ints, rounded_up
from fastmetrics.core.errors import InputError
from fastmetrics.core.threads import ordered_map
from fastmetrics.search.directions import Directions
from fastmetrics.search.exact import PANEL, Pairs, Vectors
from fastmetrics.search.hamming import HammingScan
from fastmetrics.search.ladder import Ladder
from fastmetrics.search.options import ScanOptions
from fastmetrics.search.race import Race
from fastmetrics.search.scan import FEW_PAIRS, CpuScan

MOST_PAIRS = 1 << 24  # in one piece of a core's work: tens of milliseconds
BYTES_PER_PAIR = 50  # that a pair takes on its way through a task, if it passes the screen
_MOST_RESULTS_AHEAD = 5  # of one piece


class Scan(Protocol):
    """Fixed probes, ready to meet gallery rows. `rows` always ascend."""

    raises_cuts: bool  # whether it makes use of a race

    def reaching(self, gallery: Vectors, rows: Ints, cuts: Floats, race: Race | None = None) -> Iterator[Pairs]:
        """Every pair of a probe and one of `rows` with score ≥ the probe's cut. Rows ascend for each probe."""

    def count(self, gallery: Vectors, rows: Ints, ladder: Ladder, *, dense: bool) -> Ints:
        """`ladder.tally` of every pair with one of `rows`. `dense` says that many pairs will reach a rung."""

    def score(self, gallery: Vectors, probe: Ints, row: Ints) -> Pairs:
        """The exact scores of chosen pairs."""


class Device(Protocol):
    # These depend on the kind of device alone, so that all workers of a cluster cut up their rows alike.
    block_bytes: int  # the embeddings that are worth a scan of their own
    tile_rows: int  # the side of a square of pairs that is worth one
    pairs_at_once: int  # the most in a piece of work, however few of them will pass the screen

    def placed(self, values: Floats) -> Floats:
        """`values` in the device's memory, if that has room."""

    def fetched(self, blocks: Iterable[Vectors]) -> Iterator[Vectors]:
        """Each of `blocks` in the device's memory, for as long as it is used."""

    def scan(self, probes: Vectors) -> Scan: ...

    def piece_rows(self, probes: int, seen: int, rows: int, *, last: bool) -> int:
        """How many of a block's `rows` to race at a time, after `seen` earlier ones."""

    def sweep[T](self, work: Callable[[Iterable[T]], None], blocks: Iterable[T]) -> None:
        """Hand `blocks` to `work` in order, in one call or in many. They are read on the calling thread."""

    def map[T, R](
        self, compare: Callable[[T], Iterable[R]], pieces: Iterable[T], size: Callable[[T], int]
    ) -> Iterator[R]:
        """All that `compare` yields for each of `pieces`, in order. `size` counts a piece's pairs."""


class Cpu:
    """Scans small pieces on a pool of threads."""

    block_bytes = 4 << 20
    tile_rows = 4096
    pairs_at_once = MOST_PAIRS

    def __init__(self, options: ScanOptions) -> None:
        self._options = options
        self._directions = Directions()

    def placed(self, values: Floats) -> Floats:
        return values

    def fetched(self, blocks: Iterable[Vectors]) -> Iterator[Vectors]:
        return iter(blocks)

    def scan(self, probes: Vectors) -> Scan:
        if self._options.similarity == "hamming":
            return HammingScan(probes)
        return CpuScan(probes, self._options.similarity, self._directions)

    def piece_rows(self, probes: int, seen: int, rows: int, *, last: bool) -> int:
        threads = self._options.thread_count
        most = pairs_in_hand(self._options) // probes
        share = -(-rows // threads) if last else rows  # the last block must fill all threads
        # Cuts lag by the pieces in flight, so pieces stay small beside what has been seen.
        safe = seen if seen * probes < FEW_PAIRS else seen // threads
        least = (1 << 14) // probes
        size = min(most, max(min(share, safe), least))
        return rounded_up(max(size, 1), PANEL)

    def sweep[T](self, work: Callable[[Iterable[T]], None], blocks: Iterable[T]) -> None:
        work(blocks)

    def map[T, R](
        self, compare: Callable[[T], Iterable[R]], pieces: Iterable[T], size: Callable[[T], int]
    ) -> Iterator[R]:
        def begun(piece: T) -> Iterator[R]:
            """A piece with more results than this is rare. The caller draws the rest, so that they do not pile up."""
            results = iter(compare(piece))
            return itertools.chain(list(itertools.islice(results, _MOST_RESULTS_AHEAD)), results)

        threads = self._options.thread_count
        compared = ordered_map(begun, pieces, threads, light=lambda piece: size(piece) < FEW_PAIRS)
        return itertools.chain.from_iterable(compared)


def pairs_in_hand(options: ScanOptions) -> int:
    """How many scored pairs one piece of work may hold, beside the others that are in flight."""
    in_flight = 3 * options.thread_count
    return min(MOST_PAIRS, options.memory_bytes // (BYTES_PER_PAIR * in_flight))


def device_of(options: ScanOptions) -> Device:
    if not options.uses_gpu:
        return Cpu(options)
    try:
        from fastmetrics.search.gpu.device import Gpu
    except ImportError as error:
        raise InputError(
            f"device='cuda' needs PyTorch and Triton ({error}). "
            'In a checkout of fastmetrics, run: pip install ".[gpu]"'
        ) from None
    return Gpu(options)


def pieces_of(rows: Ints, device: Device, probes: int, seen: int, *, last: bool) -> Iterator[Ints]:
    """Some of a block's `rows`, in the pieces in which they race. `seen` rows came before them."""
    start = 0
    while start < len(rows):
        size = device.piece_rows(probes, seen + start, len(rows), last=last)
        yield rows[start : start + size]
        start += size
