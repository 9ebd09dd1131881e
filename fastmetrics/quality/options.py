"""The options of quality."""

from typing import Literal

from fastmetrics.core.declaring import Many, option, options_class
from fastmetrics.core.errors import OptionError
from fastmetrics.core.options import Options


@options_class
class QualityOptions(Options):
    table_by = "prediction"

    mos: str = option("mos", "The column of opinion scores.")
    prediction: Many[str] = option(("prediction",), "A column of predictions. The first gives the headline figures.")
    mapping: Literal["logistic4", "logistic5", "linear", "cubic", "none"] = option(
        "logistic4", "How predictions are mapped onto the MOS scale, for PLCC and RMSE."
    )
    mos_ci: str | None = option(None, "A column with the half-width of each MOS's interval.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.prediction or len(set(self.prediction)) < len(self.prediction):
            raise OptionError("prediction: name at least one column, and each only once.")

    @property
    def has_own_intervals(self) -> bool:
        return True
