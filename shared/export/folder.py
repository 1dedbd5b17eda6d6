"""Writes the exported folder: the round's archive unpacked, with the platform's handler in place of TorchServe's."""

import math
import shutil
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from ..archive.record import Record, amend_record
from ..archive.unpacking import unpack
from ..build.rounds import build_selection
from ..errors import ConfigError
from ..files import writing
from ..project.project import Project, RoundFolder
from . import requirements
from .requirements import spare_weights

TEMPLATES = Environment(
    loader=FileSystemLoader(Path(__file__).with_name("templates")),
    undefined=StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_HANDLER = "handler.py"
# Lambda's images of older Pythons have a C library too old for today's onnxruntime and numpy.
_LAMBDA_PYTHON = max((3, 12), sys.version_info[:2])


@dataclass(frozen=True)
class Platform:
    templates: dict[str, str]
    """By the name of the file that each becomes."""
    pin: Callable[[Iterable[str]], list[str]]


PLATFORMS = {
    "lambda": Platform(
        {
            _HANDLER: "lambda_handler.tmpl",
            "Dockerfile": "Dockerfile.tmpl",
            "template.yaml": "lambda_template.yaml.tmpl",
        },
        requirements.for_image,
    ),
    "huggingface": Platform({_HANDLER: "huggingface_handler.tmpl"}, requirements.for_huggingface),
}


def export(
    round: RoundFolder, platform: Platform, out: Path, *, insights: bool = False, bare_embeddings: bool = False
) -> Record:
    """Build the round if it has changed, and fill `out`, which must be new or empty."""
    check_empty(out)
    build_selection(Project(round.root), [round.name])
    record = Record.load(round.archive)
    if record.handler != "standard":
        raise ConfigError(
            f"{round.name} has code of its own in {round.directory / _HANDLER}, which only TorchServe runs; "
            "export it with --for container, or export a round with the plain handler"
        )
    if insights and not requirements.takes_gradients(record):
        raise ConfigError(f"{round.name} gives no insights from gradients; leave out --insights")
    if bare_embeddings and (record.mode != "embedding" or "hf" not in record.interface.schemas):
        raise ConfigError("--bare-embeddings is for an embedding round; one that is older needs `build --repack` first")
    libraries = requirements.libraries(record, insights=insights)
    lines = platform.pin(libraries)
    with whole_or_empty(out):
        _unpack(round.archive, out, keep_weights=insights)
        (out / "requirements.txt").write_text("\n".join(lines) + "\n")
        values: dict[str, object] = {"round": round.name, "python": ".".join(map(str, _LAMBDA_PYTHON))}
        values |= {"key": requirements.key_of(record), "bare_embeddings": bare_embeddings}
        size = sum(path.stat().st_size for path in out.rglob("*") if path.is_file()) / 2**20
        values["memory"], values["timeout"] = lambda_sizes(size, has_torch="torch" in libraries)
        for name, template in platform.templates.items():
            (out / name).write_text(TEMPLATES.get_template(template).render(values))
    return record


def lambda_sizes(size: float, *, has_torch: bool) -> tuple[int, int]:
    """Memory and seconds for a folder of `size` MiB: above what docs/serverless.md measured, with a whole CPU."""
    needed = 4 * size + 1536 if has_torch else 2 * size + 512
    return min(max(math.ceil(needed / 256) * 256, 1792), 10_240), min(60 * math.ceil(size / 60), 900)


def _unpack(archive: Path, out: Path, *, keep_weights: bool) -> None:
    record = unpack(archive, out)
    shutil.rmtree(out / "MAR-INF")
    spare = [] if keep_weights else spare_weights(record)
    for name in ("model-config.yaml", *spare):
        (out / name).unlink(missing_ok=True)
    # The digest never covered a plain handler, so replies still name the same model.
    unlisted = [_HANDLER, *spare * (record.format > 1)]  # older code allows for those, and says how to get them back
    amend_record(out, files={name: value for name, value in record.files.items() if name not in unlisted})


def check_empty(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise ConfigError(f"{out} exists and is not an empty folder; name another with --out, or remove it")


@contextmanager
def whole_or_empty(out: Path) -> Iterator[None]:
    """Half an export could be deployed by mistake, and would stand in the way of the next attempt."""
    out.mkdir(parents=True, exist_ok=True)
    try:
        with writing(out):
            yield
    except BaseException:
        shutil.rmtree(out, ignore_errors=True)  # a mount point stays, emptied
        out.mkdir(exist_ok=True)
        raise
