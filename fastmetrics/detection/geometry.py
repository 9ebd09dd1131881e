"""A shape and a protocol together, as the matcher asks for them: what overlaps, what is ignored, what is excused."""

import dataclasses
from typing import Self

import numpy as np

from fastmetrics.core.arrays import Bools, Floats, Ints
from fastmetrics.core.kernel import kernel
from fastmetrics.core.rows import Rows
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.protocols import Protocol
from fastmetrics.detection.shapes import Comparer, Targets
from fastmetrics.detection.truth import Truth
from fastmetrics.matching.match_kernels import Candidates, Cells
from fastmetrics.matching.rules import Objects

ALL_AREAS = (0, 1e10)  # as pycocotools has it


def named_area_ranges(truth: Truth, options: DetectionOptions) -> dict[str, tuple[float, float]]:
    """In the unit square, areas mean nothing."""
    return {} if truth.unit_square else options.named_area_ranges


@dataclasses.dataclass(frozen=True)
class DetectionGeometry:
    truth: Truth
    protocol: Protocol
    area_ranges: Floats  # (ranges, 2); the first is that of all sizes
    objects: Objects
    comparer: Comparer

    @classmethod
    def of(cls, truth: Truth, options: DetectionOptions) -> Self:
        protocol = options.chosen_protocol
        all_sizes = ALL_AREAS if protocol.has_area_ranges else (-np.inf, np.inf)
        area_ranges = np.array([all_sizes, *named_area_ranges(truth, options).values()], float)
        area_ranges = np.vstack([area_ranges, *[area_ranges[0]] * len(protocol.settings)])
        targets = _targets(truth, area_ranges, options)
        comparer = options.chosen_shape.comparer(truth, targets, options)
        return cls(truth, protocol, area_ranges, targets.objects, comparer)

    def gathered(self, rows: Rows) -> tuple[Rows, Self]:
        rows, comparer = self.comparer.gathered(rows)
        if self.protocol.tie_order:
            image_places = self.protocol.tie_order(self.truth)[rows["item"]]
            rows = rows | {"order": (image_places << 32) + np.arange(len(image_places))}
        return rows, dataclasses.replace(self, comparer=comparer)

    def overlaps(self, rows: Rows, cells: Cells, least: float, out: Candidates) -> None:
        self.comparer.overlaps(rows, cells, least, out)

    def excused(self, rows: Rows) -> Ints:
        bits = _outside_bits(self.comparer.areas(rows), self.area_ranges)
        if self.protocol.excused:
            every_range = (1 << len(self.area_ranges)) - 1
            bits[self.protocol.excused(self.truth, rows)] = every_range
        return bits

    def evaluated(self, rows: Rows, cells: Cells) -> Bools | bool:
        if self.protocol.evaluated:
            return self.protocol.evaluated(self.truth, rows, cells, self.comparer.areas(rows))
        return True


def _targets(truth: Truth, area_ranges: Floats, options: DetectionOptions) -> Targets:
    protocol = options.chosen_protocol
    objects = truth.objects
    ignored = objects.unlabelled
    for flag in protocol.ignored_flags:
        if not (flag == "difficult" and options.keep_difficult):
            ignored = ignored | getattr(objects, flag)
    range_bits = 1 << np.arange(len(area_ranges))
    is_outside = (_outside_bits(objects.area, area_ranges)[:, None] & range_bits) != 0
    ignored_by_range = ignored[:, None] | is_outside
    if protocol.settings:  # they are the last ranges, and the first is that of all their objects
        is_in_setting = np.stack([truth.protocol_arrays[name] for name in protocol.settings], axis=1)
        ignored_by_range[:, 1:] |= ~is_in_setting
        ignored_by_range[:, 0] |= ~is_in_setting.any(axis=1)
    crowd = objects.iscrowd if protocol.has_crowds else np.zeros_like(objects.iscrowd)
    if protocol.has_crowds and "ignore" in protocol.ignored_flags:
        crowd = crowd | objects.ignore

    kept = protocol.kept_objects(truth) if protocol.kept_objects else slice(None)
    items = objects.item[kept]
    starts = items.searchsorted(np.arange(len(truth.images.ids) + 1))
    return Targets(
        Objects(starts, items, objects.label[kept], ignored_by_range[kept], crowd[kept]),
        rows=np.arange(len(objects.item))[kept],
    )


def _outside_bits(areas: Floats, area_ranges: Floats) -> Ints:
    """For each area, a bit for each range that it lies outside."""
    bits = np.zeros(len(areas), np.int32)
    _mark_outside(areas, area_ranges, bits)
    return bits


@kernel
def _mark_outside(areas: Floats, area_ranges: Floats, bits: Ints) -> None:
    for bit in range(len(area_ranges)):
        low, high = area_ranges[bit, 0], area_ranges[bit, 1]
        for i in range(len(areas)):
            is_outside = (areas[i] < low) | (areas[i] > high)
            bits[i] |= is_outside << bit
