"""Find the fastest engine, precision and number of workers for this CPU and your texts.

Each is built in scratch space and timed in real workers, so this takes minutes; leave the machine idle.
It recommends the fastest that agrees with fp32, or a simpler one that is within noise of that.
The round does not change, and the texts are not stored.

Examples:
  roundserve tune sentiment/r1 reviews.csv
  roundserve tune sentiment/r1 reviews.csv --engines onnx --goal latency --write
"""

import json
import math
import signal
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager

from ..errors import ConfigError
from ..evaluate.tune.choice import GOALS, Setup
from ..evaluate.tune.report import as_json, as_text
from ..evaluate.tune.tuning import Plan, Tuning
from ..lifecycle.new_round import Changes, start_round
from ..models.engines import ENGINES, PRECISIONS
from ..project.project import Project, RoundFolder
from ..schema import keys_of, whole_number
from ..terminal import say
from ._arguments import fields_of
from ._shares import share_in
from ._tables import add_table, opened_table


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("round", metavar="TASK[/rN]")
    add_table(parser)
    parser.add_argument("--write", action="store_true", help="make the task's next round from the recommendation")
    parser.add_argument("--json", action="store_true", help="print one JSON object in place of the table")
    parser.add_argument("--goal", choices=GOALS, help="rows a second under load (default), or a lone request's time")
    parser.add_argument(
        "--min-agreement",
        type=_share,
        metavar="SHARE",
        help="of rows that must keep fp32's answer, as 0.999 or 99.9%% (default: %(default)s)",
    )
    tried = parser.add_argument_group("what to try (default: all)")
    tried.add_argument("--engines", type=_among(ENGINES), metavar="A,B", help=", ".join(ENGINES))
    tried.add_argument(
        "--precisions", type=_among(PRECISIONS), metavar="A,B", help=f"{', '.join(PRECISIONS)}; fp32 is always tried"
    )
    tried.add_argument("--workers", type=_counts, metavar="N,M", help="from 1 with all CPUs, to one for each CPU")
    timing = parser.add_argument_group("measuring")
    timing.add_argument("--seconds", type=_seconds, metavar="S", help="of timing for each (default: %(default)s)")
    timing.add_argument("--clients", type=_count, metavar="N", help="requests at once (default: %(default)s)")
    timing.add_argument("--rows", type=_count, metavar="N", help="the most to draw from FILE (default: %(default)s)")
    parser.set_defaults(**vars(Plan()))


def run(arguments: Namespace) -> None:
    round = Project.find().round(arguments.round)
    plan = Plan(**{name: getattr(arguments, name) for name in keys_of(Plan)})
    with _signals_as_interrupts(), opened_table(arguments, [round.name]) as (table, columns):
        tuning = Tuning(round, table, columns, plan, fields_of(arguments))
        choice = tuning.run()
    tell = say if arguments.json else print
    if not arguments.json:
        print(as_text(tuning, choice))
    written = None
    try:
        if choice.setup == tuning.own:
            tell(f"{round.name} is set up so already{', so no round was made' * arguments.write}.")
        elif arguments.write:
            written = _write(tuning, choice.setup, tell)
        else:
            flags = f"--engine {choice.setup.variant.engine} --precision {choice.setup.variant.precision}"
            flags += f" --workers {choice.setup.workers} --from {round.version}"
            flags += f" --revision {commit}" if (commit := _commit(tuning)) else ""
            tell(f"To make that round: roundserve new-round {round.task} {flags}")
    finally:  # the figures took minutes, and outlive a round that cannot be written
        if arguments.json:
            print(json.dumps(as_json(tuning, choice) | {"written": written and written.name}))


def _commit(tuning: Tuning) -> str | None:
    """A new round has no lock, and would take whatever the hub has by then."""
    return pin.commit if (pin := tuning.pins.get(tuning.round.config().model_name)) else None


def _write(tuning: Tuning, setup: Setup, tell: Callable[[str], None]) -> RoundFolder:
    base, (engine, precision) = tuning.round, setup.variant
    commit = _commit(tuning)
    changes = Changes(engine=engine, precision=precision, workers=setup.workers, revision=commit)
    round, advice = start_round(Project(base.root), base.task, changes, base.version)
    tell(f"Made {round.name} ({setup}) in {round.directory}")
    if commit:
        tell(f"Its 'revision' is {commit[:12]}, the commit that was measured")
    tell(advice)
    return round


@contextmanager
def _signals_as_interrupts() -> Iterator[None]:
    """So that being terminated, too, clears the scratch space and the workers."""
    with ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:  # as under nohup
                stack.callback(signal.signal, number, signal.signal(number, signal.default_int_handler))
        yield


def _among(known: Collection[str]) -> Callable[[str], list[str]]:
    def names(text: str) -> list[str]:
        found = [name.strip() for name in text.split(",")]
        if unknown := [name for name in found if name not in known]:
            raise ArgumentTypeError(f"there is no {unknown[0]!r}; choose from {', '.join(known)}")
        return found

    return names


def _count(text: str, most: int = 10**6) -> int:
    try:
        return whole_number(text.strip(), "it", 1, most)
    except ConfigError as error:
        raise ArgumentTypeError(str(error)) from None


def _counts(text: str) -> list[int]:
    return [_count(each, 1024) for each in text.split(",")]


def _number(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _share(text: str) -> float:
    if not 0 <= (share := share_in(text)) <= 1:
        raise ArgumentTypeError(f"give a share from 0 to 1, as 0.99 or 99%, not {text!r}")
    return share


def _seconds(text: str) -> float:
    if not 0 < (seconds := _number(text)) < math.inf:
        raise ArgumentTypeError(f"give a number of seconds above 0, not {text!r}")
    return seconds
