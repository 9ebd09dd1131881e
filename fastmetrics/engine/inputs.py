"""A user's source, and the part that it plays in a task."""

from typing import Literal, NamedTuple

from fastmetrics.core.declaring import Source


class Input(NamedTuple):
    source: Source
    name: str  # stands for the source in messages, unless that is a file
    side: int = 0  # its place among the task's inputs, which picks among a column option's names
    labels: Source = None  # the same rows' labels, where they are stored apart
    kind: Literal["distractors", "genuine", "impostors"] | None = None  # what all its rows are, in place of labels
    numbered: bool = False  # without an id column, a row's number is its id
