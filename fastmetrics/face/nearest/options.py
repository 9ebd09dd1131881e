"""The options of `nearest`."""

from typing import ClassVar

from fastmetrics.core.declaring import Count, option, options_class
from fastmetrics.core.errors import OptionError
from fastmetrics.search.options import ScanOptions


@options_class
class NearestOptions(ScanOptions):
    only_for_reports: ClassVar[tuple[str, ...]] = "by", "save_state", "shard"

    k: Count = option(10, "How many rows to list for each probe.")

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in self.only_for_reports:
            if getattr(self, name) not in (None, ()):
                raise OptionError(f"{name} does not apply to nearest, which lists rows. Leave it out.")
