"""Opening states of format 1. Such a file is a list of records that are known by their order.

They are: the task, the options, the fixed side, and then each shard between "shard" and "end of shard".
"""

import itertools
from typing import Any

from fastmetrics.engine.saving import Contents, Schema, keeper
from fastmetrics.engine.shards import Shard
from fastmetrics.format1 import faces, predictions, rows
from fastmetrics.format1.records import Converter, ShardRecords
from fastmetrics.io.state import StateFile

_CONVERTERS: dict[str, Converter] = {
    "identification": faces.IDENTIFICATION,
    "verification": rows.VERIFICATION,
    "all-pairs": faces.ALL_PAIRS,
    "retrieval": faces.RETRIEVAL,
    "classification": rows.CLASSIFICATION,
    "detection": predictions.DETECTION,
    "temporal": predictions.TEMPORAL,
    "proposals": predictions.TEMPORAL,
    "quality": rows.QUALITY,
}


def read_task(file: StateFile) -> str:
    _, task = next(file.records)
    return str(task)


def read_contents(file: StateFile, schema: Schema, settings: dict[str, Any]) -> Contents:
    """What follows the task."""
    converter = _CONVERTERS[schema.task]
    _, saved_options = next(file.records)
    options = schema.options_of(saved_options, settings)
    long_arrays = keeper(options)
    fixed = {}
    shards = []
    for name, value in file.records:
        if name != "shard":
            fixed[name] = value
            continue
        shard = Shard(value["place"], value.get("total"), tuple(value.get("files", ())), value["token"])
        records = itertools.takewhile(lambda record: record[0] != "end of shard", file.records)
        shards.append((shard, converter.state(ShardRecords(records, long_arrays), options)))
    return Contents(options, converter.fixed(fixed, options) if fixed else None, shards)
