"""The page and the files of a regression check."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from ..reporting.figures import Target
from ..reporting.report import Reportable, Summary
from ..reporting.tables import Table
from .regression import WORSE, Check
from .trials import Trials

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class CheckReport(Reportable):
    """A check's verdict, above the tables and the picture of its trials."""

    check: Check
    trials: Trials

    def summary(self) -> Summary:
        check, summary = self.check, self.trials.summary()
        worse = [Table("Worse than the baseline", WORSE, check.worse, left=2)] * bool(check.worse)
        rows = [dict(zip(WORSE, row, strict=True)) for row in check.worse]
        return replace(
            summary,
            title=f"Check of {self.trials.scenario.title}: {'passed' if check else 'failed'}",
            tables=[*worse, *summary.tables],
            notes=list(dict.fromkeys([*check.problems, *summary.notes])),
            facts={"passed": check.passed, "worse": rows} | summary.facts,
        )

    def plot(self, path: Target = None) -> "Figure":
        return self.trials.plot(path)

    def _sheet(self) -> tuple[Sequence[str], Iterable[Sequence[Any]]]:
        return self.trials._sheet()
