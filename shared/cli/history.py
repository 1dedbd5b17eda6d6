"""Show each promotion, trial, rollback, key change and token change, oldest first.

A project keeps its own in tasks/history.jsonl. Changes to keys and tokens are kept beside their
files, and are shown, in a project or outside one, unless a task is named.

Examples:
  roundserve history
  roundserve history sentiment --json
"""

import json
from argparse import ArgumentParser, Namespace
from contextlib import suppress
from typing import Any

from ..errors import ConfigError
from ..keys import KINDS
from ..lifecycle.journal import Place, events_of
from ..project.address import Address
from ..project.history import Event, as_line, file_beside, merged, read_events
from ..project.tokens import tokens_path
from ..terminal import printable, say
from ._arguments import add_management, home_of, remote_of, task_in

_OUTCOMES = {"done": "", "failed": "  FAILED part way", "unfinished": "  UNFINISHED: still running, or killed"}
_MOST_CHECKS = 6


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("task", nargs="?", metavar="TASK", help="only the changes to this task")
    parser.add_argument("--json", action="store_true", help="print one object a line, with every limit of the gates")
    add_management(parser)


def run(arguments: Namespace) -> None:
    task, place = arguments.task and task_in(arguments.task), _place(arguments)
    events = [each for each in events_of(place) if task in (None, each.task)] if place else []
    if place and task and not events and not isinstance(place, Address):
        place.rounds(task)  # which refuses a misspelt one
    if not task and not isinstance(place, Address):  # this user's keys say nothing of another machine's
        files = dict.fromkeys(map(file_beside, [*(kind.path() for kind in KINDS), tokens_path()]))
        events = merged([events, *map(read_events, files)])
    if not events:
        say(f"No change{f' to {task}' if task else ''} has been recorded")
    for event in events:
        print(json.dumps(as_line(event)) if arguments.json else _as_text(event))


def _place(arguments: Namespace) -> Place | None:
    if arguments.task or arguments.store or arguments.url or arguments.management_url:
        return remote_of(arguments) or home_of(arguments, changes=True)
    with suppress(ConfigError):
        return home_of(arguments)
    say("This folder is not in a project, so only changes to keys and tokens are shown")
    return None


def _as_text(event: Event) -> str:
    subject = f"{event.contract or event.subject}" + (f", {event.detail}" if event.detail else "")
    who = event.who + (f" with the token {event.token}" if event.token else "")
    lines = [f"{event.at[:19]}Z  {event.action}  {subject}  by {who}{_OUTCOMES[event.outcome]}"]
    if event.replaced:
        lines.append(f"  {'in place of' if event.is_switch else 'beside'} {event.replaced}")
    if event.reason:
        lines.append(f"  reason: {event.reason}")
    lines += [f"  breaking: {each}" for each in event.breaks]
    if event.gates:
        lines.append(f"  gates: {event.gates}")
    for gate in event.gate_results:
        with suppress(LookupError, TypeError, ValueError):  # --json shows one that was edited into another shape
            lines += _gate_lines(gate)
    # No reason or name can pass for a line of its own.
    return "\n".join(printable(line).replace("\n", "\\n") for line in lines)


def _gate_lines(gate: dict[str, Any]) -> list[str]:
    checks = gate["checks"]
    lines = [f"    {gate['file']} ({gate['sha256'][:12]}), rows: {gate['rows']:,}"]
    for check in checks[:_MOST_CHECKS]:
        of = "".join(f" of {check[key]}" for key in ("kind", "label") if check[key])
        lines.append(f"      {check['key']}{of}: {check['value'] or 0:.4f}, limit {check['limit']:g}")
    return lines + [f"      and {len(checks) - _MOST_CHECKS:,} more; --json has them"] * (len(checks) > _MOST_CHECKS)
