"""What a task asks of a source, and which of the source's columns answer it."""

import fnmatch
import functools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple, Self

from fastmetrics.core.errors import InputError, listed
from fastmetrics.core.options import Dialect, Options

# Columns that change a result by being there, and what else people call them.
_OTHER_NAMES = {
    "camera": ("camid", "camids", "cameraid", "cameraids", "cameras", "cam"),
    "iscrowd": ("crowd", "isgroupof", "groupof"),
    "difficult": ("isdifficult",),
    "ignore": ("ignored", "isignored"),
    "ambiguous": ("isambiguous",),
    "fold": ("foldid", "kfold"),
    "subset": ("split",),
    "template": ("templateid",),
    "media": ("mediaid",),
    "detectorscore": ("detscore", "faceness", "facenessscore"),
}


class Column(NamedTuple):
    name: str
    vector: bool = False  # may be spread over several columns
    required: bool = True
    numeric: bool = False  # holds amounts, whose spelling in a text file does not matter
    nulls: tuple[str, ...] = ()  # words that stand for a missing value in a text file
    keeps_tensors: bool = False  # a tensor of floats stays one, wherever it is
    parts: tuple[str, ...] | None = ()  # what a vector's columns stand for, in order. None: the order means nothing
    option: str | None = None  # the one that picks it, where that is not named as its role is; "" if none does


@dataclass(frozen=True)
class Request:
    """The columns that a task wants, by role."""

    columns: Mapping[str, Column]
    bare: str | None = None  # the role of an array that has no name
    dialect: Dialect = field(default_factory=Dialect)
    one_of: tuple[str, ...] = ()  # optional roles of which at least one must be filled
    threads: int = 1  # for decoding
    _orders: dict[str, list[str]] = field(default_factory=dict, compare=False)  # of each pattern's parts, as first met
    _met: dict[tuple[str, ...], dict[str, list[str]]] = field(default_factory=dict, init=False, compare=False)

    @classmethod
    def of(
        cls, columns: Mapping[str, Column], options: Options, bare: str | None = None, one_of: Iterable[str] = ()
    ) -> Self:
        return cls(columns, bare, options.dialect, tuple(one_of), options.thread_count)

    @functools.cached_property
    def optional(self) -> set[str]:
        return {role for role, column in self.columns.items() if not column.required and role not in self.one_of}

    def relieved_of(self, roles: Iterable[str]) -> Self:
        """This request, with `roles` supplied from elsewhere."""
        relieved = {role: self.columns[role]._replace(required=False) for role in roles}
        if not relieved:
            return self
        one_of = () if relieved.keys() & self.one_of else self.one_of
        return replace(self, columns={**self.columns, **relieved}, one_of=one_of)

    def find(self, present: Sequence[str]) -> dict[str, list[str]]:
        """The columns in `present` that fill each role. Letter case, spaces, `_` and `-` are forgiven."""
        return dict(_found(tuple(self.columns.items()), tuple(present)))

    def parts_of(self, role: str) -> list[str]:
        """What stood for the `*` in each column that a pattern took, in their order."""
        return self._orders.get(role, [])

    def lacking(self, found: Mapping[str, object]) -> list[str]:
        absent = [role for role, column in self.columns.items() if column.required and role not in found]
        return absent or ([] if any(role in found for role in self.one_of) else list(self.one_of[:1]))

    def given_headers(self) -> list[Sequence[str]]:
        """The lists in the `columns` option that hold what this request needs."""
        return [header for header in self.dialect.headers if not self.lacking(self.find(header))]

    def require(self, present: Sequence[str], origin: str) -> dict[str, list[str]]:
        """As `find`, but a required column must be there, and no choice may be ambiguous."""
        if (found := self._met.get(key := tuple(present))) is None:
            found = self._met[key] = self._checked(present, origin)
        return found

    def _checked(self, present: Sequence[str], origin: str) -> dict[str, list[str]]:
        found = self.find(present)
        if lacking := self.lacking(found):
            role = lacking[0]
            column = self.columns[role]
            option = role if column.option is None else column.option
            fix = f"Name the right one with the `{option}` option." if option else "Rename the right one."
            raise InputError(f"{origin} has no column {column.name!r}. Its columns are {listed(present)}. {fix}")
        for role, names in found.items():
            column = self.columns[role]
            if names[1:] and (not column.vector or len({_lowered(name) for name in names}) < len(names)):
                raise InputError(f"{origin} has more than one column {column.name!r}: {listed(names)}. Rename one.")
            if "*" in column.name and (strays := _strays(names)):
                raise InputError(
                    f"{origin}: the pattern {column.name!r} takes in {listed(strays)} beside the numbered "
                    "columns. Narrow it, as in 'e[0-9]*', or list the columns with commas."
                )
            found[role] = _named_after(column.parts or (), names) or names
            if "*" in column.name and names[1:]:
                found[role] = self._in_one_order(role, found[role], origin)
        return found

    def _in_one_order(self, role: str, names: list[str], origin: str) -> list[str]:
        """A pattern's columns, matched to earlier ones by what stands for the `*`."""
        column = self.columns[role]
        by_part = _by_part(names, column.name)
        if len(by_part) < len(names):
            return names
        if column.parts is None:
            return names if all(map(_number_in, names)) else [by_part[part] for part in sorted(by_part)]
        orders = [*self._orders.values(), list(by_part)]
        order = next(earlier for earlier in orders if sorted(earlier) == sorted(by_part))
        if self._orders.setdefault(role, order) != order:
            raise InputError(
                f"{origin}: the pattern {column.name!r} takes in {listed(names)}, but earlier it took in columns "
                f"for {listed(self._orders[role])}. Give all files the same columns."
            )
        return [by_part[part] for part in order]


def _named_after(classes: Sequence[str], names: list[str]) -> list[str] | None:
    """Columns such as p_cat and p_dog in the order of the `classes`, if each is named after one."""
    if len(classes) != len(names) or all(map(str.isdecimal, classes)):
        return None
    by_name = {_squeezed(name): name for name in names}
    if len(by_name) < len(names):
        return None
    parts = [_squeezed(name) for name in classes]
    shortest = min(by_name, key=len)  # it has the shortest class in it, between the prefix and suffix of all
    for part in parts:
        if not part or part not in shortest:
            continue
        for prefix, _, suffix in (shortest.rpartition(part), shortest.partition(part)):
            expected = [prefix + other + suffix for other in parts]
            if set(expected) == by_name.keys():
                return [by_name[name] for name in expected]
    return None


def _by_part(names: list[str], pattern: str) -> dict[str, str]:
    """Each of a pattern's columns, by what stands for the `*`."""
    start, *_, end = _lowered(pattern).split("*")
    return {_lowered(name).removeprefix(start).removesuffix(end).strip("_.") or name: name for name in names}


@functools.lru_cache(64)  # a training loop sends the same columns with every batch
def _found(columns: tuple[tuple[str, Column], ...], present: tuple[str, ...]) -> list[tuple[str, list[str]]]:
    """A pattern takes only what no other role does, and never the index that pandas writes."""
    found = {role: _matches(column, present) for role, column in columns}
    taken = {name for role, column in columns if "*" not in column.name for name in found[role]} | {"", "Unnamed: 0"}
    for role in (role for role, column in columns if "*" in column.name):
        found[role] = _matches(dict(columns)[role], [name for name in present if name not in taken])
    return [(role, names) for role, names in found.items() if names]


def _strays(names: list[str]) -> list[str]:
    """Those that are not of a numbered series that most belong to."""
    stems = [re.sub(r"\d+$", "#", name.strip()) for name in names]
    usual = max(set(stems), key=stems.count) if len(set(stems)) < len(stems) / 2 + 1 else None
    return [name for name, stem in zip(names, stems, strict=True) if usual not in (None, stem)]


def _matches(column: Column, present: Sequence[str]) -> list[str]:
    wanted = _lowered(column.name)
    names = [name for name in present if name == column.name]
    names = names or [name for name in present if _lowered(name) == wanted]
    if not names and wanted:
        usual = spellings(column)
        names = [name for name in present if _squeezed(name) in usual]
    if names or not column.vector:
        return names
    if "," in wanted:
        parts = [_matches(Column(part), present) for part in column.name.split(",")]
        return [name for part in parts for name in part] if all(parts) else []
    if "*" in wanted:
        names = [name for name in present if fnmatch.fnmatchcase(_lowered(name), wanted)]
    else:
        names = [name for name in present if re.fullmatch(re.escape(wanted) + r"[_. ]?\d+", _lowered(name))]
        if not any(re.search(r"\D0+$", name.strip()) for name in names):  # score1 and score2 may be two models
            return []
    # Files that list e0, e1, e10, e2 and e0, e1, e2, e10 must give the same vectors.
    return sorted(names, key=lambda name: (int(_number_in(name)), name)) if all(map(_number_in, names)) else names


def spellings(column: Column) -> list[str]:
    """The names that a column goes by, in lower case and without spaces, `_` and `-`."""
    name = _squeezed(column.name)
    if name == "categoryid":
        return [name, "labelname"]  # Open Images'
    return [name] if column.required else [name, *_OTHER_NAMES.get(name, ())]


def _number_in(name: str) -> str:
    """The digits that `name` ends in."""
    return found[0] if (found := re.search(r"\d+$", name.strip())) else ""


def _lowered(name: str) -> str:
    return name.strip().casefold().replace(" ", "_")


def _squeezed(name: str) -> str:
    return _lowered(name).replace("_", "").replace("-", "")
