"""What tuning found, for a person and for a program."""

from typing import Any

from ...pipelines.metrics import counted
from ...terminal import printable, table
from .choice import Choice, Measured, Setup, percent
from .tuning import Tuning

REPORT_FORMAT = 1
_HEADER = ["", "workers", "threads", "rows/s", "spread", "ms alone", "spread", "MB a worker", "agreement", "drift"]
_TOO_NOISY = 0.25


def as_text(tuning: Tuning, choice: Choice) -> str:
    scorer, plan, rows = tuning.reference.scorer, tuning.plan, len(tuning.reference.requests)
    lines = [table([_HEADER, *(_cells(each, choice) for each in tuning.measured)])]
    for variant, workers, reason in tuning.skipped:
        lines.append(printable(f"  {Setup(variant, workers) if workers else variant}: skipped: {reason}"))
    lines += [
        "",
        f"rows/s is with {counted(plan.clients, 'client')}. Against {tuning.measured[0].setup.variant}, on "
        f"{counted(rows, 'row')}: agreement is the share that do not get {scorer.change_name}, "
        f"and drift is the {scorer.drift_name}, on average.",
    ]
    if any(each.figure(plan.goal).spread > _TOO_NOISY for each in tuning.measured):
        lines.append("Some timings are noisy. Tune again on an idle machine, or with more --seconds.")
    lines += ["", f"Recommended: {choice.setup}: {choice.reason}."]
    if tuning.loses_calibration(choice.setup.variant):
        lines.append(f"The calibration of {tuning.round.name} does not hold for it; calibrate the new round.")
    return "\n".join(lines)


def _cells(result: Measured, choice: Choice) -> list[str]:
    figures = (result.speed.rows_a_second, result.speed.milliseconds_alone)
    return [
        f"{'*' if result.setup == choice.setup else ' '} {result.setup.variant}",
        str(result.setup.workers),
        str(result.threads),
        *(cell for each in figures for cell in (f"{each.median:,.1f}", f"{each.spread:.0%}")),
        f"{result.memory / 1e6:,.0f}",
        percent(result.agreement.share),
        f"{result.agreement.mean_drift:.4f}",
    ]


def as_json(tuning: Tuning, choice: Choice) -> dict[str, Any]:
    plan = tuning.plan
    return {
        "format": REPORT_FORMAT,
        "round": tuning.round.name,
        "goal": plan.goal,
        "min_agreement": plan.min_agreement,
        "clients": plan.clients,
        "rows": len(tuning.reference.requests),
        "measured": [_values(each) for each in tuning.measured],
        "skipped": [
            {**each.variant._asdict(), "workers": each.workers, "reason": each.reason} for each in tuning.skipped
        ],
        "recommended": {**choice.setup.variant._asdict(), "workers": choice.setup.workers, "reason": choice.reason},
    }


def _values(result: Measured) -> dict[str, Any]:
    return {
        **result.setup.variant._asdict(),
        "workers": result.setup.workers,
        "threads": result.threads,
        "rows_a_second": vars(result.speed.rows_a_second),
        "milliseconds_alone": vars(result.speed.milliseconds_alone),
        "worker_bytes": result.memory,
        "agreement": result.agreement.share,
        "mean_drift": result.agreement.mean_drift,
        "most_drift": result.agreement.most_drift,
    }
