"""The parts in which a Parquet file can be read."""

from typing import NamedTuple

from fastmetrics.io.files import InputFile, format_of, reading


class RowGroup(NamedTuple):
    rows: int
    size: int  # bytes, before compression


def row_groups(file: InputFile) -> list[RowGroup]:
    """None for other formats."""
    import pyarrow.parquet as pq

    if format_of(file) not in (".parquet", ".pq"):
        return []
    with reading(file), file.open() as opened:
        metadata = pq.read_metadata(opened)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    return [RowGroup(group.num_rows, group.total_byte_size) for group in groups]
