"""An embedding archive in this process, behind the ``encode`` that sentence-transformers' users know."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from tqdm import tqdm

from ...errors import InvalidField
from ...models.tokens import Floats
from ...schema import suggestion
from .encoder import SentenceEncoder
from .pooling import normalize

_TEXTS_AT_ONCE = 1024
_PRECISIONS = ("float32", "binary", "ubinary")


class Embedder:
    """No request limit applies. One instance may be shared between threads."""

    def __init__(self, service: Any) -> None:
        self._service = service  # the unpacked archive lasts as long as it does
        self._encoder: SentenceEncoder = service.pipeline.encoder
        self.max_seq_length = self._encoder.model.spec.max_length
        self.prompts: dict[str, str] = {"query": "", "document": "", **self._encoder.stack.prompts}

    def get_embedding_dimension(self) -> int:
        return min(self._encoder.width, self._encoder.stack.truncate_dim or self._encoder.width)

    get_sentence_embedding_dimension = get_embedding_dimension

    def encode(
        self,
        sentences: str | Iterable[str],
        prompt_name: str | None = None,
        prompt: str | None = None,
        batch_size: int = 32,
        show_progress_bar: bool | None = None,
        output_value: str | None = "sentence_embedding",
        precision: str = "float32",
        convert_to_numpy: bool = True,
        convert_to_tensor: bool = False,
        device: str | None = None,
        normalize_embeddings: bool = False,
        truncate_dim: int | None = None,
    ) -> Any:
        """As ``SentenceTransformer.encode``: a row for each text, or one vector for one string.

        `batch_size` is ignored, since texts are batched by their length. `device` only places tensors.
        """
        if output_value != "sentence_embedding":
            raise InvalidField(f"output_value must be 'sentence_embedding', not {output_value!r}")
        if precision not in _PRECISIONS:
            raise InvalidField(f"precision must be one of {', '.join(_PRECISIONS)}, not {precision!r}")
        if truncate_dim is not None and truncate_dim < 1:
            raise InvalidField(f"truncate_dim must be 1 or more, not {truncate_dim}")
        is_single = isinstance(sentences, str)
        texts = _checked([sentences] if isinstance(sentences, str) else list(sentences))
        vectors = self._vectors(texts, self._prompt(prompt_name) if prompt is None else prompt, show_progress_bar)
        vectors = vectors[:, : truncate_dim or self._encoder.stack.truncate_dim]
        result: Any = normalize(vectors) if normalize_embeddings else np.ascontiguousarray(vectors)
        if precision != "float32":
            bits = np.packbits(result > 0, axis=1)
            result = bits if precision == "ubinary" else (bits ^ 0x80).view(np.int8)
        if convert_to_tensor or not convert_to_numpy:
            import torch

            result = torch.from_numpy(result).to(device)
            result = result if convert_to_tensor else list(result)
        return result[0] if is_single else result

    def encode_query(self, sentences: str | Iterable[str], prompt_name: str | None = None, **options: Any) -> Any:
        return self.encode(sentences, prompt_name or "query", **options)

    def encode_document(self, sentences: str | Iterable[str], prompt_name: str | None = None, **options: Any) -> Any:
        return self.encode(sentences, prompt_name or "document", **options)

    def _prompt(self, name: str | None) -> str:
        if name is None:
            return self._encoder.prompt()
        if name not in self.prompts:
            raise InvalidField(f"prompt_name cannot be {name!r}; {suggestion(name, self.prompts)}")
        return self.prompts[name]

    def _vectors(self, texts: list[str], prompt: str, show_progress_bar: bool | None) -> Floats:
        vectors = np.empty((len(texts), self._encoder.width), np.float32)
        for start in tqdm(range(0, len(texts), _TEXTS_AT_ONCE), "Batches", disable=not show_progress_bar):
            share = slice(start, start + _TEXTS_AT_ONCE)
            vectors[share] = self._encoder.encode(texts[share], prompt)
        return vectors


def _checked(texts: list[Any]) -> list[str]:
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            raise InvalidField(f"text {index} must be a string, not {type(text).__name__}")
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise InvalidField(f"text {index} has a lone surrogate at character {error.start}; remove it") from None
    return texts
