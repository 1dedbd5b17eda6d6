"""Write a round as a folder for AWS Lambda or a Hugging Face endpoint.

The round is built first if it has changed. The folder holds no secret.

Examples:
  roundserve export embed --for lambda --out embed-lambda
  roundserve export sentiment/r1 --for huggingface --out endpoint --insights
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ...pipelines import pipeline_for
from ..export.folder import PLATFORMS, export
from ..project import Project
from ..terminal import say


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("round", metavar="TASK[/rN]")
    parser.add_argument("--for", dest="platform", required=True, choices=list(PLATFORMS), help="where it will run")
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="a new or empty folder")
    parser.add_argument("--insights", action="store_true", help="add PyTorch's weights and libraries, to give insights")


def run(arguments: Namespace) -> None:
    round, out = Project.find().round(arguments.round), arguments.out
    record = export(round, PLATFORMS[arguments.platform], out, insights=arguments.insights)
    size = sum(path.stat().st_size for path in out.rglob("*") if path.is_file())
    say(f"Exported {round.name} for {arguments.platform}: {size / 1e6:.0f} MB")
    if pipeline_for(record.mode).signs:
        say("This round signs its replies: set ROUNDSERVE_SECRET in the environment that it runs in.")
    print(out)
