"""A static embedder: a tokenizer and a vector for each token, as sentence-transformers or model2vec saved them."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
import tokenizers
import transformers
from onnx import TensorProto, helper

from ...errors import BuildError
from ...models.model import Model
from ...models.spec import TOKENIZER_FILE, Hardware, Head
from ...models.tokens import Floats
from ...pipelines.embedding.saved import TABLE_NAMES, read_tensors
from ..engines.graph import Graph, as_model
from .base import LoadedModel
from .fetch import Source, model_files

_LENGTH_IF_UNSTATED = 100_000
"""It has no limit of its own, and this is all that a request may hold by default."""


class StaticTable(LoadedModel):
    def __init__(self, source: Source, head: Head) -> None:
        if head is not Head.HIDDEN:
            raise BuildError(
                f'{source.name} is a static embedder, which has no head; it serves only "mode": "embedding"'
            )
        self.source, self.head, self.files = source, head, model_files(source.directory)
        self.labels, self.config, self.uses_segments = [], {}, False
        try:
            backend = tokenizers.Tokenizer.from_file(str(source.directory / TOKENIZER_FILE))
        except Exception as error:
            raise BuildError(f"the {TOKENIZER_FILE} of {source.name} cannot be read: {error}") from None
        self._length: int = (backend.truncation or {}).get("max_length", _LENGTH_IF_UNSTATED)
        backend.post_processor = tokenizers.processors.Sequence([])  # it reads no special tokens
        self.tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=backend)
        self._table = _read_table(source)
        if len(self._table) < backend.get_vocab_size():
            raise BuildError(f"{source.name} has {backend.get_vocab_size()} tokens but {len(self._table)} vectors")
        self.model = _lookup(self._table)

    def default_length(self) -> int:
        return self._length

    def require(self, engine: str, precision: str) -> None:
        if (engine, precision) != ("onnx", "fp32"):
            raise BuildError(
                f"{self.source.name} is a static embedder, with no matrix product for another engine or precision to "
                "speed up; leave 'save_mode' and 'precision' out"
            )

    def save(self, directory: Path) -> None:
        self.tokenizer.save_pretrained(directory)

    def prove(self, model: Model, texts: Sequence[str], hardware: Hardware) -> str:
        inputs = model.tokenizer.encode_all([[text] for text in texts])
        found = zip(inputs, model.run(inputs), strict=True)
        if not all(np.array_equal(vectors, self._table[tokens.ids]) for tokens, vectors in found):
            raise BuildError(f"the export of {self.source.name} does not give the rows of its table")
        return "The same vectors as its table"


def _read_table(source: Source) -> Floats:
    """model2vec may let tokens share a row, and give each token a weight."""
    tensors = read_tensors(source.directory)
    table = next((tensors[name] for name in TABLE_NAMES if name in tensors), None)
    if table is None or table.ndim != 2:
        raise BuildError(f"{source.name} has no table of vectors under the name {' or '.join(TABLE_NAMES)}")
    try:
        table = table[tensors["mapping"].long()] if "mapping" in tensors else table
        table = table * tensors["weights"].double()[:, None] if "weights" in tensors else table
    except (IndexError, RuntimeError) as error:
        raise BuildError(f"the mapping or the weights of {source.name} do not fit its table: {error}") from None
    if not table.isfinite().all():
        raise BuildError(f"the table of {source.name} holds NaN or infinity")
    return np.ascontiguousarray(table.float().numpy())


def _lookup(table: Floats) -> onnx.ModelProto:
    """It declares ``group_tokens`` so that it is fed as a packed graph is, with no padding."""
    graph = Graph("static")
    graph.op("Gather", table, "input_ids", output="output")
    inputs = [helper.make_tensor_value_info(name, TensorProto.INT64, [None]) for name in ("input_ids", "group_tokens")]
    return as_model(graph.finish(inputs, [helper.make_tensor_value_info("output", TensorProto.FLOAT, [None, None])]))
