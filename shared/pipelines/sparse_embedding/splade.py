"""What sentence-transformers' ``SparseEncoder`` does around a masked language model, as an archive stores it."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np

from ... import schema
from ...errors import BuildError, ConfigError
from ...files import read_json_object, write_json
from ...models.tokens import Floats
from ..saved_folder import Prompts, SavedFolder, settings_in

FORMAT = 1
_FILE = "splade.json"
_STACKS: tuple[list[str], ...] = ([], ["MLMTransformer", "SpladePooling"], ["Transformer", "SpladePooling"])


@dataclass(frozen=True, kw_only=True)
class Splade:
    format: int = FORMAT
    pooling_strategy: Literal["max", "sum"] = "max"
    activation_function: Literal["relu", "log1p_relu"] = "relu"
    max_active_dims: int | None = None
    lower_case: bool
    prompts: dict[str, str]
    default_prompt_name: str | None = None

    @classmethod
    def of(cls, saved: SavedFolder, given: Prompts) -> Self:
        if saved.kinds not in _STACKS:
            raise BuildError(
                f"its stack is {', '.join(saved.kinds)}; a sparse model here is a masked language model, "
                "then SpladePooling"
            )
        saved.require_plain_transformer(transformer_task="fill-mask")
        pooling = settings_in(saved.modules[1][1] / "config.json") if saved.modules else {}
        prompts, default = saved.prompts(given)
        values: dict[str, Any] = {
            key: pooling[key] for key in ("pooling_strategy", "activation_function") if key in pooling
        }
        values |= {"prompts": prompts, "default_prompt_name": default}
        values |= {"max_active_dims": saved.model.get("max_active_dims")}
        try:
            return schema.read(cls, values | {"lower_case": saved.lower_case})
        except ConfigError as error:
            raise BuildError(str(error)) from None

    def save(self, directory: Path) -> None:
        write_json(directory / _FILE, asdict(self))

    @classmethod
    def load(cls, directory: Path) -> Self:
        return schema.read_stored(cls, read_json_object(directory / _FILE), FORMAT)

    def pool(self, logits: Floats, so_far: Floats | None) -> Floats:
        """The weights of a text's terms, given the logits of some more of its tokens."""
        is_max = self.pooling_strategy == "max"  # the activation keeps the order, so there it can come last
        weights: Floats = self._activated(logits.max(axis=0)) if is_max else self._activated(logits).sum(axis=0)
        if so_far is not None:
            (np.maximum if is_max else np.add)(weights, so_far, out=weights)
        return weights

    def _activated(self, logits: Floats) -> Floats:
        weights: Floats = np.log1p(np.maximum(logits, 0))
        return np.log1p(weights) if self.activation_function == "log1p_relu" else weights
