"""Finding a checkpoint, in a local folder or on the hub."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from ...archive.record import digest_of
from ...errors import BuildError, DownloadError, MissingInput
from ...files import sha256_of
from ...models.spec import TOKENIZER_FILE
from ...project.lock import LOCK_FILE
from ...project.project import RoundFolder, gate_files
from .saved_json import check_saved_json

WEIGHT_FILES = ("model*.safetensors", "pytorch_model*.bin")
ADAPTER_FILES = ("adapter_model.safetensors", "adapter_model.bin")
VOCABULARY_FILES = (TOKENIZER_FILE, "vocab.txt", "vocab.json", "*.model")

# A repository often holds the same weights in five formats; take one, and no code.
_SMALL_FILES = ["*.json", "*.txt", "*.model", "*.codes"]
_WEIGHTS = (
    ["model*.safetensors", "*/model.safetensors"],
    ["pytorch_model*.bin", "0_*/pytorch_model.bin"],
    *([name] for name in ADAPTER_FILES),
)
_OTHER_RUNTIMES = ["onnx/*", "openvino/*", "coreml/*", "checkpoint-*/*"]
_TRAINING_STATE = ("optimizer", "scheduler", "rng_state", "scaler", "trainer_state", "training_args")


@dataclass(frozen=True)
class Source:
    directory: Path
    name: str
    commit: str | None = None
    graph: Path | None = None
    """The ONNX file of a source that is one; `directory` then holds its tokenizer."""

    def unloadable(self, error: Exception) -> BuildError:
        if "trust_remote_code" in str(error):
            return self.needs_own_code("transformers has no class for its architecture or its tokenizer")
        return BuildError(f"{self.name} cannot be loaded: {type(error).__name__}: {error}")

    def needs_own_code(self, cause: str) -> BuildError:
        return BuildError(f"{self.name} needs code of its own, which roundserve never runs: {cause}")

    def revision(self, files: Mapping[str, Path]) -> str:
        return self.commit or digest_of({name: sha256_of(path) for name, path in files.items()})

    def has(self, *patterns: str) -> bool:
        return _has(self.directory, patterns)


def fetch(source: str, round: RoundFolder, revision: str | None) -> Source:
    local = round.locate(source)
    if not local and (source.startswith(("/", ".", "~")) or source.endswith(".onnx") or source.count("/") > 1):
        raise MissingInput(f"the checkpoint {source} does not exist")
    found = _local(local) if local else _download(source, revision)
    check_saved_json(found.directory)
    return found


def _local(path: Path) -> Source:
    name = path.resolve().name
    if path.is_dir():
        return Source(path, name, graph=None if _has(path, WEIGHT_FILES + ADAPTER_FILES) else _graph_in(path))
    if path.suffix != ".onnx":
        raise BuildError(f"{path} is a file; name the checkpoint's folder, the one with config.json, or an .onnx file")
    # Hub repositories keep their graphs in onnx/, and the tokenizer above it.
    in_subfolder = path.parent.name == "onnx" and _has(path.parent.parent, VOCABULARY_FILES)
    return Source(path.parent.parent if in_subfolder else path.parent, name, graph=path)


def _graph_in(directory: Path) -> Path | None:
    graphs = sorted(directory.glob("*.onnx")) or sorted(directory.glob("onnx/*.onnx"))
    graphs = [path for path in graphs if path.name == "model.onnx"] or graphs
    if len(graphs) > 1:
        raise BuildError(f"{directory} holds {', '.join(path.name for path in graphs)}; name one of those files")
    return graphs[0] if graphs else None


def _has(directory: Path, patterns: Iterable[str]) -> bool:
    return any(any(directory.glob(pattern)) for pattern in patterns)


def model_files(directory: Path) -> dict[str, Path]:
    """A local checkpoint's files, without a Trainer's optimizer state, logs and older checkpoints."""
    modules = directory.glob("[0-9]*_*/*")  # sentence-transformers' 1_Pooling and so on
    paths = {*directory.glob("*"), *modules} - gate_files(directory)
    return {
        path.relative_to(directory).as_posix(): path
        for path in sorted(paths)
        if path.is_file() and not path.name.startswith((".", LOCK_FILE, *_TRAINING_STATE))
    }


def _download(name: str, revision: str | None) -> Source:
    from huggingface_hub import snapshot_download

    try:
        for weights in _WEIGHTS:
            patterns = [*_SMALL_FILES, *weights, "*_Dense/pytorch_model.bin", "*_LayerNorm/pytorch_model.bin"]
            directory = Path(
                snapshot_download(name, revision=revision, allow_patterns=patterns, ignore_patterns=_OTHER_RUNTIMES)
            )
            if _has(directory, (weights[0], f"0_*/{weights[0]}")):  # an old sentence-transformers encoder is in 0_*
                break
    except Exception as error:  # the hub's client raises its own, its HTTP library's and the system's errors
        cause = " ".join(str(error.__cause__ or error).split())
        raise DownloadError(f"{name} is not a local folder and cannot be downloaded: {cause}") from None
    if not _has(directory, (f"**/{pattern}" for pattern in WEIGHT_FILES + ADAPTER_FILES)):
        raise DownloadError(f"{name} has no weights for PyTorch on the hub or, if that is out of reach, in its cache")
    return Source(directory, name, commit=directory.name)
