"""A batch of a detection input, with what its source tells about it."""

import dataclasses
import enum
from typing import Any, NamedTuple, Self

from fastmetrics.io.batch import Batch

TRUTH = 0
PREDICTIONS = 1

_BATCH_FIELDS = [field.name for field in dataclasses.fields(Batch)]


class Content(enum.Enum):
    ANNOTATIONS = enum.auto()  # objects or predictions
    IMAGES = enum.auto()  # of a complete list, so an annotation can have no other image
    MORE_IMAGES = enum.auto()  # that only add to the images of the annotations
    CLASSES = enum.auto()


class BoxColumn(NamedTuple):
    """Where a section has its boxes, and what its source tells of their format."""

    role: str = "bbox"
    format: str | None = None  # None: only the option `box_format` can tell
    overridable: bool = False  # the format is only a convention, which some files break


@dataclasses.dataclass(slots=True, kw_only=True)
class Section(Batch):
    content: Content = Content.ANNOTATIONS
    boxes: BoxColumn | None = None  # masks and keypoints can do without
    in_fractions: bool = False  # its shapes are YOLO's, in fractions of the image
    named_by_file: bool = False  # its image ids are the stems of files
    file_lists: tuple["Section", ...] = ()  # the images and classes that a file of predictions lists for itself
    translated_roles: frozenset[str] = frozenset()  # those whose ids have been turned into the truth's

    @classmethod
    def of(cls, batch: Batch, **facts: Any) -> Self:
        return cls(**{name: getattr(batch, name) for name in _BATCH_FIELDS}, **facts)
