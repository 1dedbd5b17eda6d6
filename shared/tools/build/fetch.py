"""Finding a checkpoint, in a local folder or on the hub."""

from dataclasses import dataclass
from pathlib import Path

from ...archive import digest_of
from ...errors import BuildError, DownloadError
from ...files import sha256_of
from ..project import RoundFolder

# A repository often holds the same weights in five formats; take one, and no code.
_SMALL_FILES = ["*.json", "*.txt", "*.model", "*.codes"]
_WEIGHTS = (["model*.safetensors", "*/model.safetensors"], ["pytorch_model*.bin"])
_OTHER_RUNTIMES = ["onnx/*", "openvino/*", "coreml/*", "checkpoint-*/*"]
_TRAINING_STATE = ("optimizer", "scheduler", "rng_state", "scaler", "trainer_state", "training_args")


@dataclass(frozen=True)
class Source:
    directory: Path
    name: str
    commit: str | None = None

    def revision(self) -> str:
        return self.commit or digest_of({name: sha256_of(path) for name, path in model_files(self.directory).items()})


def fetch(source: str, round: RoundFolder, revision: str | None) -> Source:
    if local := round.locate(source):
        if not local.is_dir():
            raise BuildError(f"{local} is a file; name the checkpoint's folder, the one with config.json")
        return Source(local, local.resolve().name)
    if source.startswith(("/", ".", "~")) or source.count("/") > 1:
        raise BuildError(f"the checkpoint folder {source} does not exist")
    return _download(source, revision)


def model_files(directory: Path) -> dict[str, Path]:
    """A local checkpoint's files, without a Trainer's optimizer state, logs and older checkpoints."""
    paths = [
        *directory.glob("*"),
        *directory.glob("[0-9]*_*/*"),
    ]  # sentence-transformers' 1_Pooling and so on
    return {
        path.relative_to(directory).as_posix(): path
        for path in sorted(paths)
        if path.is_file() and not path.name.startswith((".", *_TRAINING_STATE))
    }


def _download(name: str, revision: str | None) -> Source:
    from huggingface_hub import snapshot_download

    try:
        for weights in _WEIGHTS:
            patterns = [*_SMALL_FILES, *weights, "*_Dense/pytorch_model.bin"]
            directory = Path(
                snapshot_download(name, revision=revision, allow_patterns=patterns, ignore_patterns=_OTHER_RUNTIMES)
            )
            if any(directory.glob(weights[0])):
                break
    except Exception as error:  # the hub's client raises its own, its HTTP library's and the system's errors
        cause = " ".join(str(error.__cause__ or error).split())
        raise DownloadError(f"{name} is not a local folder and cannot be downloaded: {cause}") from None
    return Source(directory, name, commit=directory.name)
