"""What a checkpoint's small files say about it. Nothing here loads the weights, or transformers."""

import os
import re
from dataclasses import dataclass
from pathlib import Path, PureWindowsPath
from typing import Any, Self

from ..build.sources.adapter import ADAPTER_CONFIG, Adapter
from ..build.sources.fetch import ADAPTER_FILES, Source, fetch
from ..build.sources.saved_json import check_saved_json
from ..errors import ConfigError
from ..files import read_json_object
from ..pipelines import MODES, mode_named
from ..pipelines.embedding.saved import is_static
from ..pipelines.saved_folder import SavedFolder
from ..project.project import RoundFolder
from ..terminal import say

_SETFIT_FILES = ("config_setfit.json", "model_head.pkl")


@dataclass(frozen=True)
class SavedModel:
    name: str
    """As ``model_name`` should give it."""
    directory: Path
    config: dict[str, Any]

    @classmethod
    def find(cls, source: str, round: RoundFolder) -> Self:
        """`source` is a folder as typed at the command line, or a name on the hub."""
        path = Path(source).expanduser()
        directory = fetch(str(path.absolute()) if path.exists() else source, round, None).directory
        if path.exists() or round.locate(source):
            directory = _within_trainer_output(directory)
            check_saved_json(directory)
            source = portable_name(directory, round.root, as_typed=path)
        if any((directory / name).is_file() for name in _SETFIT_FILES):
            say("This is a SetFit model. Its classification head is not served: a round can give only its embeddings.")
        if adapter := Adapter.find(Source(directory, source)):
            base = adapter.find_base(lambda name, revision: fetch(name, round, revision))
            return cls(source, directory, adapter.describe(base))
        if any(map(is_static, (directory, *directory.glob("0_*")))):
            return cls(source, directory, {"architectures": ["StaticModel"]})
        if not (directory / "config.json").is_file():
            raise ConfigError(f"{directory} has no config.json; name the folder that save_pretrained or Trainer wrote")
        return cls(source, directory, read_json_object(directory / "config.json"))

    @property
    def architecture(self) -> str:
        return str(next(iter(self.config.get("architectures") or []), "model of unstated architecture"))

    @property
    def labels(self) -> list[str]:
        """transformers leaves its default names out of the file."""
        if names := self.config.get("id2label"):
            return [str(names[index]) for index in sorted(names, key=int)]
        return [f"LABEL_{index}" for index in range(self.config.get("num_labels") or 2)]

    @property
    def modes(self) -> list[str]:
        """Those that its head can serve, the likeliest first; none if that cannot be told."""
        modes, labels = {name: mode_named(name) for name in MODES}, [each.casefold() for each in self.labels]
        modules = SavedFolder(self.directory).kinds
        found = [
            name
            for name, mode in modes.items()
            if self.architecture.endswith(mode.architecture) and mode.fits(labels) and mode.module in (None, *modules)
        ]
        found.sort(key=lambda name: modes[name].typical_label not in labels)
        return found or ["embedding"] * bool(modules)


def portable_name(path: Path, root: Path, as_typed: Path | None = None) -> str:
    """Relative to the project if it lies there or was typed so, since both may move together.

    The ``./`` keeps it from reading as a hub name.
    """
    real, root = path.resolve(), root.resolve()
    if not real.is_relative_to(root) and (as_typed is None or as_typed.is_absolute()):
        return str(real)
    # A link that leads out of the project, such as to a large disk, stays in the name.
    written = os.path.normpath(path.absolute())
    is_kept = not real.is_relative_to(root) and Path(written).resolve() == real
    name = Path(os.path.relpath(written if is_kept else real, root)).as_posix()
    return name if name.startswith("../") else f"./{name}"


def _within_trainer_output(directory: Path) -> Path:
    """The final model if it was saved; else the checkpoint that Trainer found best; else the last."""
    steps = [each for each in directory.iterdir() if re.fullmatch(r"checkpoint-[0-9]+", each.name) and _is_whole(each)]
    if _is_whole(directory) or not steps:
        return directory
    last = max(steps, key=lambda each: int(each.name.removeprefix("checkpoint-")))
    check_saved_json(last)
    state = last / "trainer_state.json"
    named = read_json_object(state).get("best_model_checkpoint") if state.is_file() else None
    best = directory / PureWindowsPath(named or "").name  # a path on the training machine, with either slash
    say(f"Taking {best.name}, which Trainer found best" if best in steps else f"Taking {last.name}, the last saved")
    return best if best in steps else last


def _is_whole(directory: Path) -> bool:
    if (directory / ADAPTER_CONFIG).is_file() and any((directory / name).is_file() for name in ADAPTER_FILES):
        return True
    weights = [*directory.glob("model*.safetensors"), *directory.glob("pytorch_model*.bin")]
    return bool(weights) and (directory / "config.json").is_file()
