"""Whether a point or a comma marks decimals. In 3.724 and 3,724 it could mark thousands, so other numbers must tell."""

import re
from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

_GROUPED = r"^[+-]?[1-9]\d{0,2}([.,]\d{3})+([.,]\d+)?$"  # such as 3.724 or 1,003,724.5
# A mark cannot be for thousands after nothing, 0 or four digits; nor before other than three digits, or an exponent.
_DECIMAL = {
    mark: rf"^[+-]?((0?|\d{{4,}})[{mark}]\d+|\d+[{mark}](\d{{1,2}}|\d{{4,}}|\d+[eE][+-]?\d+))$" for mark in ",."
}


def has_decimal_commas(cells: Sequence[str], separator: str, named: str | None = None) -> bool:
    """For a file, from its first numbers, unless the mark is `named`. Where they do not tell, semicolons do."""
    if named:
        return named == ","
    if any("," in cell and re.match(_DECIMAL[","], cell.strip()) for cell in cells):
        return True
    return separator == ";" and not any(re.match(_DECIMAL["."], cell.strip()) for cell in cells)


def with_points(text: pa.Array, decimal_commas: bool) -> pa.Array:
    """Decimal commas as points. A column's own numbers outweigh `decimal_commas`, which holds for its file."""
    if pc.match_substring(text, ".").true_count:
        return text
    if decimal_commas or _proves_decimal(text, ","):
        return pc.replace_substring(text, ",", ".")
    return text


def first_doubtful_point(text: pa.Array) -> int | None:
    """In a file with decimal commas, the first number whose point may mark thousands."""
    points = pc.match_substring(text, ".")
    if not points.true_count or _proves_decimal(text, "."):
        return None
    doubtful = pc.indices_nonzero(pc.and_(points, pc.match_substring_regex(text, _GROUPED)))
    return int(doubtful[0].as_py()) if len(doubtful) else None


def _proves_decimal(text: pa.Array, mark: str) -> bool:
    return bool(pc.match_substring_regex(text, _DECIMAL[mark]).true_count)
