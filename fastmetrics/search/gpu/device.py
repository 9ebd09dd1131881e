"""The GPU as a device: it scans one large block while the next is read and copied."""

import contextlib
from collections.abc import Callable, Iterable, Iterator

import torch

from fastmetrics.core.arrays import Floats
from fastmetrics.core.errors import InputError
from fastmetrics.core.tensors import on_host
from fastmetrics.core.threads import one_behind
from fastmetrics.search.devices import BYTES_PER_PAIR, Scan
from fastmetrics.search.exact import Vectors
from fastmetrics.search.gpu import memory
from fastmetrics.search.gpu.check import check_known_answers
from fastmetrics.search.gpu.language import INTERPRETED
from fastmetrics.search.gpu.scan import GpuScan
from fastmetrics.search.options import ScanOptions

OLDEST = (8, 0)  # the compute capability from which Triton has int8 tensor cores
CAPACITY = 1 << 23  # survivors in a buffer


class Gpu:
    """PyTorch's current GPU."""

    block_bytes = 1 << 30
    tile_rows = 1 << 16
    pairs_at_once = 1 << 62  # the scan takes its own steps

    def __init__(self, options: ScanOptions) -> None:
        self._options = options
        if not INTERPRETED:
            _require_card()

    def placed(self, values: Floats) -> Floats:
        check_known_answers(memory.current_device(), self._options.similarity, values.shape[1])
        if not (memory.is_resident(values) or memory.has_room(values.nbytes)):
            return on_host(values)
        tensor: Floats = memory.uploaded(values)
        memory.finish()
        return tensor

    def fetched(self, blocks: Iterable[Vectors]) -> Iterator[Vectors]:
        return memory.fetched(blocks)

    def scan(self, probes: Vectors) -> Scan:
        similarity = self._options.similarity
        check_known_answers(memory.current_device(), similarity, probes.values.shape[1])
        return GpuScan(probes, similarity, min(CAPACITY, self._options.memory_bytes // BYTES_PER_PAIR))

    def piece_rows(self, probes: int, seen: int, rows: int, *, last: bool) -> int:
        return rows

    def sweep[T](self, work: Callable[[Iterable[T]], None], blocks: Iterable[T]) -> None:
        stream = memory.SideStream.named("scans")

        def finished() -> Iterator[T]:
            for block in blocks:
                memory.finish()
                yield block

        def run(block: T) -> None:
            with stream.running():
                work([block])

        with _full_memory_explained():
            one_behind(run, finished())

    def map[T, R](
        self, compare: Callable[[T], Iterable[R]], pieces: Iterable[T], size: Callable[[T], int]
    ) -> Iterator[R]:
        with _full_memory_explained():
            for piece in pieces:
                yield from compare(piece)


@contextlib.contextmanager
def _full_memory_explained() -> Iterator[None]:
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise InputError(f"The GPU is out of memory. Free some, or take fewer probes at once. {error}") from None


def _require_card() -> None:
    if torch.version.cuda is None:
        raise InputError(f"device='cuda': PyTorch {torch.__version__} was built without CUDA. Install a CUDA build.")
    if not torch.cuda.is_available():
        raise InputError("device='cuda': no GPU was found. Check the driver and CUDA_VISIBLE_DEVICES, or use the CPU.")
    card = torch.cuda.get_device_properties()
    if (card.major, card.minor) < OLDEST:
        raise InputError(
            f"device='cuda': the {card.name} has compute capability {card.major}.{card.minor}, and the screen needs "
            f"{OLDEST[0]}.{OLDEST[1]} (Ampere) or later. Use a newer card, or the CPU."
        )
