"""Run a round's gates as `promote` would, without promoting it.

The gates.json in the round's folder names labelled files, and the limits that the round must keep
on each. The round is built if needed. The exit status is 3 if it fails a gate.

Examples:
  roundserve gates sentiment/r2
  roundserve gates sentiment/r2 --all-rows
"""

import json
from argparse import ArgumentParser, Namespace

from ..build.candidate import candidate
from ..errors import ConfigError
from ..evaluate.gates.keeper import Keeper
from ..project.project import GATES_FILE, Project
from ..project.properties import write_store_properties
from ..project.secrets import ensure_secret
from ._gates import PAST_A_LIMIT, add_all_rows


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("round", metavar="TASK[/rN]")
    add_all_rows(parser)
    parser.add_argument("--json", action="store_true", help="print the results as JSON, with every failing row")


def run(arguments: Namespace) -> int:
    project = Project.find()
    round = project.round(arguments.round)
    if not round.has_gates:
        raise ConfigError(f"{round.name} has no gates; name them in {round.directory / GATES_FILE}")
    keeper = Keeper(round, project)
    ensure_secret()
    with candidate(round) as found:
        results = keeper.run(found.archive)
        # The build is kept for `promote`, unless a failed one would take the place of the one in service.
        if results.passed or project.promoted(round.task) != round:
            found.install()
            write_store_properties(project)
    print(json.dumps(results.as_json(), indent=2) if arguments.json else results.as_text(all_rows=arguments.all_rows))
    return 0 if results.passed else PAST_A_LIMIT
