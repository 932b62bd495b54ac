"""The sample size of a planned trial, and its summary."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from traitmap.results import Overview, Result, ResultWarning
from traitmap.trials.evaluation.held_out_gain import Interval
from traitmap.trials.sizing.design import format_profile


@dataclass(frozen=True, eq=False, repr=False)
class Power(Result):
    """The sample size of a planned trial.

    Attributes:
        people: The number of people to enroll.
        low: The lower end of a 90% interval for the simulation error, or `people` for a formula.
        high: The upper end of that interval.
        target: The target power.
        question: What the trial is to show.
        design: The assumed design. A list holds a value that changes, or `probabilities`.
        curve: The power by the number of people.
        simulated_power: The proportion of simulated trials of this size that were significant.
        warnings: Reasons to distrust the result.
    """

    people: int
    low: int
    high: int
    target: float
    question: str
    design: dict[str, Any]
    curve: pd.Series
    simulated_power: Interval | None = None
    warnings: tuple[ResultWarning, ...] = ()

    def _build_overview(self) -> Overview:
        glossary = {"power": "the probability that the trial detects the effect, if it is real"}
        interval = f" ({self.low:,} to {self.high:,}, by simulation)" * (self.low < self.high)
        answer = (
            f"Enroll {self.people:,} people{interval} for {self.target:.0%} power to show "
            f"{self.question}."
        )
        return Overview(answer, glossary=glossary)

    def _format_summary(self) -> str:
        design = dict(self.design)
        probabilities, reported = design.pop("probabilities"), design.pop("reported")
        assignment = "uniform assignment"
        if np.ptp(probabilities) > 0:
            values = ", ".join(f"{value:.3g}" for value in probabilities)
            assignment = f"probabilities {values} (the control's first)"
        assumptions = ", ".join(
            f"{name.replace('_', ' ')} {format_profile(value)}" for name, value in design.items()
        )
        lines = []
        if simulated := self.simulated_power:
            lines.append(
                f"Simulated trials of that size showed it in {simulated.estimate:.1%} "
                f"(95% interval {simulated.low:.1%} to {simulated.high:.1%})."
            )
        lines.append(
            f"Assumed: {assumptions}, {assignment}, and outcomes reported at the {reported} visit."
        )
        return "\n".join(lines)

    def _build_dict(self) -> dict[str, Any]:
        return {
            "people": self.people,
            "low": self.low,
            "high": self.high,
            "target": self.target,
            "question": self.question,
            "design": self.design,
            "curve": self.curve.to_dict(),
            "simulated_power": self.simulated_power and asdict(self.simulated_power),
        }
