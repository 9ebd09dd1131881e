"""The shapes and the protocols, by name. Each is a module in its folder, and is imported only once it is chosen."""

import functools
import importlib
import importlib.util
import pkgutil
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from fastmetrics.detection.protocols import Protocol
    from fastmetrics.detection.shapes import Shape

_SHAPES = "fastmetrics.detection.shapes"
_PROTOCOLS = "fastmetrics.detection.protocols"


def shape_names() -> tuple[str, ...]:
    """The values of the option `iou_type`."""
    return _module_names(_SHAPES)


def protocol_names() -> tuple[str, ...]:
    """The values of the option `protocol`."""
    return _module_names(_PROTOCOLS)


@functools.cache
def shape_named(name: str) -> "Shape":
    shape: Shape = importlib.import_module(f"{_SHAPES}.{name}").SHAPE
    return shape


@functools.cache
def protocol_named(name: str) -> "Protocol":
    protocol: Protocol = importlib.import_module(f"{_PROTOCOLS}.{name}").PROTOCOL
    return protocol


@functools.cache
def _module_names(package: str) -> tuple[str, ...]:
    """Not even the package is imported, since that would load NumPy for `--help`."""
    spec = importlib.util.find_spec(package)
    assert spec is not None
    return tuple(sorted(module.name for module in pkgutil.iter_modules(spec.submodule_search_locations)))
