"""Results as Markdown, for the terminal and for the manual's page."""

import re
from collections.abc import Sequence
from typing import Any, get_type_hints

from .names import SUITES
from .results import Column, Findings, Results
from .targets import Target, judge

_TITLES = {"qa": "Question answering", "nli-agreement": "Agreement on pairs", "cosine": "Agreement of embeddings"}
_TITLES |= {"mixed": "Predictions beside slow requests", "entities": "Entity linking"}
_TITLES |= {"rerank": "Reranking", "zero-shot": "Zero-shot classification", "tagging": "Token classification"}
_WIDEST_SPREAD = 0.07


def for_terminal(results: Results, kind: str) -> str:
    unsteady = [
        f"{name}, {row.contender}"
        for name, findings in results.items()
        for row in findings.rows
        if max(getattr(row, field, None) or 0 for field in ("spread", "loaded_spread")) > _WIDEST_SPREAD
    ]
    parts = [suites(results, "##")]
    if unsteady:
        parts.append(f"## Too unsteady for two runs to agree within a tenth\n\n{_bullets(unsteady)}")
    if targets := judge(results, kind):
        parts.append(f"## Targets\n\n{_targets_table(targets)}")
    return "\n\n".join(parts) + "\n"


def suites(results: Results, level: str) -> str:
    """A section for each suite. The machine is named again only where it differs from the suite's before."""
    parts, machine = [], None
    for name in (name for name in SUITES if name in results):
        findings = results[name]
        if findings.machine != machine:
            parts.append(f"Measured on {_plain(machine := findings.machine)}.")
        parts += [f"{level} {_TITLES.get(name, name.replace('-', ' ').capitalize())}", *_section(findings)]
    return "\n\n".join(part for part in parts if part)


def _section(findings: Findings) -> list[str]:
    skipped = [f"Not measured: {subject}: {reason}" for subject, reason in findings.skipped.items()]
    return ["\n".join(map(_plain, findings.notes)), *map(_table_of, findings.tables()), _bullets(skipped)]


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


def _table_of(rows: Sequence[Any]) -> str:
    hints = get_type_hints(type(rows[0]), include_extras=True)
    used = [name for name in hints if any(getattr(row, name) is not None for row in rows)]
    columns: dict[str, Column] = {name: hints[name].__metadata__[0] for name in used}
    return _table(
        [column.heading for column in columns.values()],
        ["--:" if column.style else "---" for column in columns.values()],
        [[_cell(getattr(row, name), column) for name, column in columns.items()] for row in rows],
    )


def _cell(value: object, column: Column) -> str:
    return "" if value is None else _plain((column.style or "{}").format(value))


def _table(headings: list[str], alignments: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(cells)} |" for cells in [headings, alignments, *rows])


def _bullets(lines: Sequence[str]) -> str:
    return "\n".join(f"- {_plain(line)}" for line in lines)


def _plain(text: str) -> str:
    """Keep a file's name or another program's error from acting as markup, or as terminal codes."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    return re.sub(r"([\\|<\[*])", r"\\\1", " ".join(printable.split()))
