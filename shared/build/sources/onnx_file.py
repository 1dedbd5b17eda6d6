"""An existing ONNX graph with its tokenizer, as a round's model. It has no PyTorch weights, and so no gradients."""

from collections.abc import Sequence
from pathlib import Path

import onnx

from ...errors import BuildError
from ...files import read_json_object, write_json
from ...models.engines import ENGINES
from ...models.model import Model
from ...models.spec import Hardware, Head
from ..parity import check_parity
from .base import LoadedModel
from .fetch import Source, model_files
from .onnx_outputs import fit_output
from .vocabulary import load_tokenizer

_CONFIG_FILE = "config.json"
_TOKENIZER_SUFFIXES = (".json", ".txt", ".model")


class OnnxSource(LoadedModel):
    def __init__(self, source: Source, path: Path, head: Head, do_lower_case: bool | None) -> None:
        self.source, self.head = source, head
        self.tokenizer = load_tokenizer(source, do_lower_case)
        self.config = read_json_object(source.directory / _CONFIG_FILE) if source.has(_CONFIG_FILE) else {}
        self.model, data_files = _load(path)
        width = fit_output(self.model, path, head)
        self.labels = self._labels(width) if head in (Head.SEQUENCE, Head.TOKEN) else []
        self.uses_segments = any(each.name == "token_type_ids" for each in self.model.graph.input)
        beside = model_files(source.directory)
        self.files = {name: file for name, file in beside.items() if file.suffix in _TOKENIZER_SUFFIXES}
        self.files |= {file.relative_to(source.directory).as_posix(): file for file in (path, *data_files)}

    def _labels(self, width: int) -> list[str]:
        names = self.config.get("id2label") or {str(index): f"LABEL_{index}" for index in range(width)}
        if set(names) != set(map(str, range(width))):
            raise BuildError(
                f"{self.source.name} gives {width} scores but its {_CONFIG_FILE} has the labels {names}; "
                "put the graph's own beside it"
            )
        return [str(names[str(index)]) for index in range(width)]

    def save(self, directory: Path) -> None:
        self.tokenizer.save_pretrained(directory)
        if self.config:
            write_json(directory / _CONFIG_FILE, self.config)

    def require(self, engine: str, precision: str) -> None:
        if engine != "onnx":
            raise BuildError(f'{self.source.name} is an ONNX graph, so "save_mode" must be "onnx", not "{engine}"')
        if "transformers" in ENGINES[engine].precisions[precision].libraries:
            raise BuildError(f"{precision} needs PyTorch weights and {self.source.name} is an ONNX graph; use int8")

    def prove(self, model: Model, texts: Sequence[str], hardware: Hardware) -> str:
        """With no PyTorch model to compare with, what is left to prove is that batch-mates change nothing."""
        advice = (
            "one request would change another's score. Give the fp32 graph, with its attention_mask input; "
            'for int8, then set "precision": "int8"'
        )
        difference = check_parity(model, texts, model.engine, "each text alone", advice)
        return f"Batches are within {difference:.1e} of each text alone"


def _load(path: Path) -> tuple[onnx.ModelProto, set[Path]]:
    """The graph with its weights, and the files that those came from. onnx refuses any outside the folder."""
    try:
        model = onnx.load(path, load_external_data=False)
        entries = [entry for tensor in model.graph.initializer for entry in tensor.external_data]
        data_files = {path.parent / entry.value for entry in entries if entry.key == "location"}
        onnx.load_external_data_for_model(model, str(path.parent))
    except Exception as error:  # protobuf's, onnx's and the system's
        raise BuildError(f"{path} cannot be read as an ONNX graph with its weights: {error}") from None
    return model, data_files
