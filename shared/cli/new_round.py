"""Make a task's next round from its last one, or start a new task.

It writes tasks/<task>/r<N>/ and builds nothing. The checkpoint stays where it is.

Examples:
  roundserve new-round reviews --model runs/january
  roundserve new-round sentiment --precision int8
  roundserve new-round sentiment --normalize-text --rename NEGATIVE=Violating,POSITIVE=OK
  roundserve new-round policy --model facebook/bart-large-mnli --mode zero_shot --labels spam,complaint,praise
  roundserve new-round entities --documents products.jsonl
"""

from argparse import ArgumentParser, BooleanOptionalAction, Namespace
from pathlib import Path

from ..config import SIGNATURES
from ..errors import ConfigError
from ..lifecycle.new_round import Changes, start_round
from ..models.engines import ENGINES, PRECISIONS
from ..project.project import Project
from ..schema import keys_of
from ..terminal import printable
from ._arguments import names_in, pairs_in


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("task", metavar="TASK")
    parser.add_argument("--model", metavar="NAME_OR_DIR", help="a hub name, a saved model, or Trainer's output folder")
    parser.add_argument("--engine", choices=list(ENGINES))
    parser.add_argument("--precision", choices=list(PRECISIONS))
    parser.add_argument("--workers", type=int, metavar="N", help="processes that share the CPUs")
    parser.add_argument("--revision", metavar="COMMIT", help="the checkpoint's commit, branch or tag on the hub")
    parser.add_argument("--signature", choices=SIGNATURES, help="how replies are signed")
    parser.add_argument("--documents", type=Path, metavar="FILE", help="the entities to link to; copied into the round")
    parser.add_argument(
        "--labels",
        type=names_in,
        metavar="A,B,...",
        help="the order of prob, or names for LABEL_0 and so on; for zero_shot, the labels to try",
    )
    parser.add_argument("--rename", type=pairs_in, metavar="OLD=NEW,...", help="your own names for the labels")
    parser.add_argument(
        "--normalize-text",
        action=BooleanOptionalAction,
        help="read through look-alike letters, invisible characters and other disguises",
    )
    parser.add_argument("--mode", help="default: the task's, or what the checkpoint's head suggests")
    parser.add_argument("--from", dest="base", metavar="rN", help="the round to start from (default: the last)")


def run(arguments: Namespace) -> None:
    project, task = Project.find(), arguments.task
    if arguments.documents and not arguments.documents.is_file():
        raise ConfigError(f"{arguments.documents} is not a file; --documents takes a JSON Lines file")
    changes = Changes(**{name: getattr(arguments, name) for name in keys_of(Changes)})
    round, advice = start_round(project, task, changes, arguments.base)
    config = round.config()
    details = f"{config.mode}, task id {config.my_task_id}, {config.save_mode} {config.precision}, {config.model_name}"
    print(f"Made {round.name} ({printable(details)}) in {round.directory}")
    print(advice)
