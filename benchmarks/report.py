"""Writes a run's results as Markdown and as JSON."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, get_type_hints

from .results import Column, Results
from .targets import Target, judge

_QUICK_WARNING = "**A quick run proves that the benchmark works. It has too few requests to quote.**"


def to_json(results: Results) -> str:
    targets = [
        {"work": t.work, "measured": t.measured, "bound": t.bound, "goal": t.goal, "verdict": t.verdict}
        for t in judge(results)
    ]
    return json.dumps({**asdict(results), "targets": targets}, indent=2) + "\n"


def to_markdown(results: Results) -> str:
    sections = {
        "Problems": _bullets(results.problems),
        "Speed": _table_of(results.speeds),
        "The machine's matrix-product limit": _table_of(results.limits),
        "Start-up and memory": _table_of(results.footprints),
        "Labels against transformers in fp32": _table_of(results.agreements),
        "Embeddings against sentence-transformers in fp32": _table_of(results.closenesses),
        "Batch effect: the largest change from a text's answer alone": _table_of(results.batch_effects),
        "Insight speed": _table_of(results.insight_speeds),
        "Insights against Captum at 200 steps": _table_of(results.insight_qualities),
        "Predictions beside non-stop insights": _table_of(results.mixed),
        "A worker's memory through a long insight": _table_of(results.memory),
        "Ten times the texts": _table_of(results.scalings),
        "infinity's engines, as tried when it was set up": _table_of(results.trials),
        "Targets": _targets_table(judge(results)),
    }
    parts = ["# Benchmark", _QUICK_WARNING if results.quick else ""]
    parts.append(_bullets([f"{name}: {value}" for name, value in results.setting.items()]))
    parts += [f"## {title}\n\n{body}" for title, body in sections.items() if body]
    return "\n\n".join(part for part in parts if part) + "\n"


def _targets_table(targets: Sequence[Target]) -> str:
    rows = [
        [
            target.work,
            "" if target.measured is None else target.style.format(target.measured),
            f"{target.bound} {target.style.format(target.goal)}",
            "**missed**" if target.verdict == "missed" else target.verdict,
        ]
        for target in targets
    ]
    return _table(["Target", "Measured", "Goal", "Verdict"], ["---", "--:", "---", "---"], rows)


def _table_of(records: Sequence[Any]) -> str:
    if not records:
        return ""
    hints = get_type_hints(type(records[0]), include_extras=True)
    columns: dict[str, Column] = {name: hint.__metadata__[0] for name, hint in hints.items()}
    return _table(
        [column.heading for column in columns.values()],
        ["--:" if column.format else "---" for column in columns.values()],
        [[_cell(getattr(record, name), column) for name, column in columns.items()] for record in records],
    )


def _cell(value: object, column: Column) -> str:
    if value is None:
        return ""
    return "0" if value == 0 and column.format.endswith("e") else _plain(format(value, column.format))


def _table(headings: list[str], alignments: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [headings, alignments, *rows])


def _bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {_plain(line)}" for line in lines)


def _plain(text: str) -> str:
    """Keep a file's name or another program's error from acting as markup, or as terminal codes."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    return re.sub(r"([\\|<\[*])", r"\\\1", " ".join(printable.split()))
