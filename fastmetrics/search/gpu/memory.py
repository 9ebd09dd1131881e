"""Moving arrays to the current GPU, or to the CPU where Triton's interpreter stands in for one."""

import contextlib
import functools
from collections.abc import Iterable, Iterator

import torch

from fastmetrics.core.arrays import Array
from fastmetrics.core.tensors import Tensor
from fastmetrics.core.threads import one_ahead
from fastmetrics.search.exact import Vectors
from fastmetrics.search.gpu.language import INTERPRETED

_STAGE_BYTES = 8 << 20  # one is filled while the one before crosses the bus


def current_device() -> torch.device:
    return torch.device("cpu") if INTERPRETED else torch.device("cuda", torch.cuda.current_device())


def is_resident(values: Array | Tensor) -> bool:
    return isinstance(values, torch.Tensor) and values.device == current_device()


def has_room(size: int) -> bool:
    """Whether `size` more bytes would still leave a quarter of the GPU's memory to work in."""
    if INTERPRETED:
        return True
    free, total = torch.cuda.mem_get_info()
    if free - size < total // 4:
        free += torch.cuda.memory_reserved() - torch.cuda.memory_allocated()  # what PyTorch holds for reuse
    return bool(free - size >= total // 4)


def uploaded(values: Array | Tensor) -> Tensor:
    """`values` on the GPU, contiguous. A host array is free to change as soon as this returns."""
    device = current_device()
    source = values if isinstance(values, torch.Tensor) else torch.from_dlpack(values)
    if is_resident(values) or source.is_cuda or source.nbytes < _STAGE_BYTES // 8:
        return source.to(device, copy=not is_resident(values)).contiguous()
    # The bus is several times faster from pinned memory, which PyTorch keeps for reuse.
    target = torch.empty(source.shape, dtype=source.dtype, device=device)
    step = max(len(source) * _STAGE_BYTES // source.nbytes, 1)
    for part, place in zip(source.split(step), target.split(step), strict=True):
        stage = torch.empty(part.shape, dtype=part.dtype, pin_memory=not INTERPRETED)
        place.copy_(stage.copy_(part), non_blocking=True)
    return target


class SideStream:
    """A queue of the GPU's work that runs beside the caller's own."""

    def __init__(self, device: torch.device) -> None:
        self._stream = None if INTERPRETED else torch.cuda.Stream(device)

    @staticmethod
    def named(name: str) -> "SideStream":
        """The same stream each time, since PyTorch reuses memory only within one."""
        return _side_stream(name, current_device())

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Make this stream and its GPU current, on any thread. All its work is finished afterwards."""
        if self._stream is None:
            yield
            return
        with torch.cuda.device(self._stream.device), torch.cuda.stream(self._stream):
            try:
                yield
            finally:
                self._stream.synchronize()


@functools.cache
def _side_stream(name: str, device: torch.device) -> SideStream:
    return SideStream(device)


def finish() -> None:
    """Wait for the work on the current stream, so that another may use its results."""
    if not INTERPRETED:
        torch.cuda.current_stream().synchronize()


def fetched(blocks: Iterable[Vectors]) -> Iterator[Vectors]:
    """Each block on the GPU. One that is not there yet is copied while the one before is in use."""
    stream = SideStream.named("copies")

    def fetch(block: Vectors) -> Vectors:
        with stream.running():
            return Vectors(uploaded(block.values), block.norms)

    return one_ahead(fetch, blocks)


def joined(parts: list[Tensor]) -> Tensor | None:
    """A copy of `parts` end to end, if there is room for it."""
    if not has_room(sum(part.nbytes for part in parts)):
        return None
    return torch.cat([uploaded(part) for part in parts])
