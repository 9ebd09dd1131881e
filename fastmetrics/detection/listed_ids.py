"""Results that list their images and classes number them as they like, so their names count."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple

import pyarrow as pa

from fastmetrics.detection.catalogue import ClassFinder, ImageFinder
from fastmetrics.detection.sections import Content, Section
from fastmetrics.io import columns
from fastmetrics.io.arrow import to_arrow
from fastmetrics.io.categories import complete_categories
from fastmetrics.io.codebook import ABSENT, Index


class _Translation(NamedTuple):
    role: str  # of the annotations' column
    listed_ids: Index
    true_ids: pa.Array  # for each of those


def in_the_truths_ids(annotations: Iterable[Section], images: ImageFinder, classes: ClassFinder) -> Iterator[Section]:
    file_lists: tuple[Section, ...] = ()
    translations: list[_Translation] = []
    for section in annotations:
        if section.file_lists is not file_lists:  # the sections of one file share them
            file_lists = section.file_lists
            translations = _translations(file_lists, images, classes)
        for translation in translations:
            section = _translated(section, translation)
        yield section


def _translations(file_lists: tuple[Section, ...], images: ImageFinder, classes: ClassFinder) -> list[_Translation]:
    listed_classes = [section for section in file_lists if section.content is Content.CLASSES]
    listed_images = [section for section in file_lists if section.content is Content.IMAGES]
    translations = [
        _translation("category_id", listed_classes, "id", "name", classes.ids_of),
        _translation("image_id", listed_images, "image_id", "file_name", images.ids_of),
    ]
    return [translation for translation in translations if translation]


def _translation(
    role: str, listing: list[Section], id_role: str, name_role: str, ids_of: Callable[[pa.Array], pa.Array | None]
) -> _Translation | None:
    """None if the names do not tell, so that the ids stand."""
    if not listing:
        return None
    ids = pa.concat_arrays([columns.keys(section, id_role) for section in listing])
    names = pa.concat_arrays([columns.keys(section, name_role) for section in listing])
    true_ids = ids_of(names)
    return None if true_ids is None else _Translation(role, Index(ids), true_ids)


def _translated(section: Section, translation: _Translation) -> Section:
    role = translation.role
    given = complete_categories(section, role)
    places = given.translate(translation.listed_ids.find(given.keys))
    is_unlisted = places == ABSENT
    if is_unlisted.any():
        row = int(is_unlisted.argmax())
        key = given.keys[int(given.codes[row])].as_py()
        raise section.error(role, row, f"{key!r} is missing from the file's own list. Add it there.")
    true_ids = pa.DictionaryArray.from_arrays(to_arrow(places), translation.true_ids)
    return dataclasses.replace(
        section, columns=section.columns | {role: true_ids}, translated_roles=section.translated_roles | {role}
    )
