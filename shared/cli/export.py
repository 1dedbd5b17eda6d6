"""Write rounds as a folder for a container, AWS Lambda or a Hugging Face endpoint.

A round is built first if it has changed. The folder holds no secret.

Examples:
  roundserve export sentiment embed --for container --out image
  roundserve export embed --for lambda --out embed-lambda
  roundserve export sentiment/r1 --for huggingface --out endpoint --insights
"""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from ..errors import ConfigError
from ..export.container import export_container
from ..export.folder import PLATFORMS, export
from ..export.requirements import key_of
from ..project.project import Project
from ..terminal import say


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("rounds", nargs="+", metavar="TASK[/rN]", help="a container takes several")
    parser.add_argument(
        "--for", dest="platform", required=True, choices=[*PLATFORMS, "container"], help="where it will run"
    )
    parser.add_argument("--out", required=True, type=Path, metavar="DIR", help="a new or empty folder")
    parser.add_argument("--insights", action="store_true", help="add PyTorch's weights and libraries, for gradients")
    parser.add_argument(
        "--bare-embeddings",
        action="store_true",
        help="on Hugging Face, answer texts with a list, as InferenceClient needs",
    )


def run(arguments: Namespace) -> None:
    project, names, platform, out = Project.find(), arguments.rounds, arguments.platform, arguments.out
    if arguments.bare_embeddings and platform != "huggingface":
        raise ConfigError("--bare-embeddings goes with --for huggingface; elsewhere, ask at the round's /hf route")
    if platform == "container":
        records = export_container(project, names, out, insights=arguments.insights)
    elif len(names) > 1:
        raise ConfigError(f"--for {platform} takes one round; export each to its own folder, or use --for container")
    else:
        options = {"insights": arguments.insights, "bare_embeddings": arguments.bare_embeddings}
        records = [export(project.round(names[0]), PLATFORMS[platform], out, **options)]
    size = sum(path.stat().st_size for path in out.rglob("*") if path.is_file())
    say(f"Exported {', '.join(each.name for each in records)} for {platform}: {size / 1e6:.0f} MB")
    if own_code := [each.name for each in records if each.handler != "standard"]:
        say(f"The image has TorchServe, Java and torch for {', '.join(own_code)}. Its token changes at each start.")
    elif platform == "container":
        say("Clients need a token: make one with `roundserve tokens add NAME` before you start the container.")
    elif key := key_of(records[0]):
        say(f"This round signs its replies: set {key.variable} in the environment that it runs in.")
    elif platform == "huggingface" and records[0].mode == "embedding" and not arguments.bare_embeddings:
        say("For InferenceClient's feature_extraction, pass truncate=True there, or export with --bare-embeddings.")
    print(out)
