"""The options of `nearest`."""

from typing import ClassVar

from fastmetrics.core.declaring import Count, declared, option, options_class
from fastmetrics.core.errors import OptionError
from fastmetrics.search.options import ScanOptions


@options_class
class ListOptions(ScanOptions):
    """For what lists rows, and makes no report."""

    only_for_reports: ClassVar[tuple[str, ...]] = "by", "bootstrap", "confidence", "seed", "save_state", "shard"

    def __post_init__(self) -> None:
        super().__post_init__()
        for entry in declared(type(self)):
            if entry.name in self.only_for_reports and getattr(self, entry.name) != entry.default:
                raise OptionError(f"{entry.name} does not apply to a list of rows. Leave it out.")


@options_class
class NearestOptions(ListOptions):
    k: Count = option(10, "How many rows to list for each probe.")
