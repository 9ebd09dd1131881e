"""Every form of truth and predictions, as sections."""

import heapq
import itertools
import os
from collections.abc import Iterator

import numpy as np

from fastmetrics.core.declaring import Source
from fastmetrics.core.errors import InputError
from fastmetrics.detection import coco_json, folders
from fastmetrics.detection.in_memory import read_objects
from fastmetrics.detection.options import DetectionOptions
from fastmetrics.detection.requests import table_request, table_section
from fastmetrics.detection.section_boxes import given_format
from fastmetrics.detection.sections import PREDICTIONS, TRUTH, Content, Section
from fastmetrics.detection.yolo import YAML, DataYaml, label_file
from fastmetrics.io.arrow import text_array
from fastmetrics.io.files import InputFile, format_of
from fastmetrics.io.listing import files_of
from fastmetrics.io.memory import plain_batch
from fastmetrics.io.sources import batches


def sections(source: Source, side: int, options: DetectionOptions) -> Iterator[Section]:
    name = "truth" if side == TRUTH else "predictions"
    files = files_of(source)
    if files is None:
        yield from read_objects(source, name, side, options)
    elif (read := options.chosen_protocol.read_files) and (own := read(files, side, options)):
        yield from own
    else:
        labels = [path for path in files if path.path.name != "classes.txt"]  # labelImg leaves it among YOLO's
        yield from _from_files(labels or files, name, side, options)


def annotations(source: Source, side: int, options: DetectionOptions) -> Iterator[Section]:
    return (section for section in sections(source, side, options) if section.content is Content.ANNOTATIONS)


def _from_files(files: list[InputFile], name: str, side: int, options: DetectionOptions) -> Iterator[Section]:
    """In the files' order, which settles ties. All tables are one stream, so that their columns must agree."""
    request = table_request(options, side)
    place_of = {str(path): place for place, path in enumerate(files)}
    tables: list[InputFile] = []
    others: list[Iterator[tuple[int, Section]]] = []
    for _, group in itertools.groupby(files, format_of):
        paths = list(group)
        group_sections = _unless_tables(paths, side, options)
        if group_sections is None:
            tables += paths
        else:
            others.append(zip(itertools.repeat(place_of[str(paths[0])]), group_sections))

    table_batches = batches(tables, request, name) if tables else ()
    from_tables = ((place_of[batch.origin], table_section(batch)) for batch in table_batches)
    for _, section in heapq.merge(itertools.chain(*others), from_tables, key=lambda placed: placed[0]):
        yield section


def _unless_tables(paths: list[InputFile], side: int, options: DetectionOptions) -> Iterator[Section] | None:
    """The sections of files with one extension, if they are in a format that only detection has."""
    extension = format_of(paths[0])
    if extension == ".json":
        return itertools.chain.from_iterable(coco_json.read_coco(path, side, options) for path in paths)
    if extension == ".xml" and side == TRUTH:
        return folders.read_voc(paths, options.encoding)
    if extension in YAML and side == TRUTH:
        return itertools.chain.from_iterable(_from_data_yaml(path, options) for path in paths)
    if extension != ".txt":
        return None
    if side == PREDICTIONS and folders.is_devkit_results(paths):
        return folders.read_devkit_results(paths, options)
    if table_request(options, side).given_headers():
        return None
    if side == TRUTH and options.iou_type == "obb" and given_format(side, options) != "yolo":
        return folders.read_dota_labels(paths, options)
    if not folders.is_per_image_text(paths, options.encoding):
        return None
    unlabelled = _images_without_labels(paths, options) if side == TRUTH else ()
    return itertools.chain(folders.read_text(paths, side, options), unlabelled)


def _from_data_yaml(path: InputFile, options: DetectionOptions) -> Iterator[Section]:
    data = DataYaml.read(path, options.encoding)
    images = data.validation_images(options.encoding)
    if not images:
        raise InputError(f"{path}: the images of `val` are not there. Fix `path`, or pass the folder of labels.")
    labels = [label_file(image) for image in dict.fromkeys(images)]
    present = [InputFile(str(label)) for label in labels if label.exists()]
    absent = [InputFile(str(label)) for label in labels if not label.exists()]
    if not present:
        raise InputError(f"{path}: no image of `val` has a label file, such as {labels[0]}. Check the folders.")

    classes = plain_batch({"id": np.arange(len(data.names)), "name": text_array(data.names)})
    yield Section.of(classes, content=Content.CLASSES)
    yield from folders.read_text(present, TRUTH, options, box_format="yolo")
    if absent:
        yield folders.named_images(absent)


def _images_without_labels(paths: list[InputFile], options: DetectionOptions) -> Iterator[Section]:
    """If `names` is the data.yaml of these label files, the other images that it lists."""
    if not options.names:
        return
    names_file = InputFile.named(options.names[0])
    if format_of(names_file) not in YAML:
        return
    images = DataYaml.read(names_file, options.encoding).validation_images(options.encoding)
    labels = {InputFile(str(label_file(image))).real_location for image in images}
    if not labels.issuperset(path.real_location for path in paths):
        return
    absent = [InputFile(label) for label in sorted(labels) if not os.path.exists(label)]
    if absent:
        yield folders.named_images(absent)
