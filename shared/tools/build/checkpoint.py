"""Loading a transformers checkpoint, and refusing at once one that could only give nonsense."""

import inspect
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import transformers

from ...engines.torch import load_pretrained
from ...errors import BuildError
from ...files import read_json_object
from ...spec import TOKENIZER_FILE, Head
from .fetch import Source

_VOCABULARIES = (TOKENIZER_FILE, "vocab.txt", "vocab.json", "*.model")
_LENGTH_IF_UNSTATED = 512


@dataclass(frozen=True)
class Checkpoint:
    model: Any
    tokenizer: Any

    @classmethod
    def load(cls, source: Source, head: Head, do_lower_case: bool | None) -> Self:
        _check_files(source)
        transformers.logging.set_verbosity_error()  # what matters in its reports is checked below
        casing = {} if do_lower_case is None else {"do_lower_case": do_lower_case}
        try:
            tokenizer = transformers.AutoTokenizer.from_pretrained(
                source.directory, local_files_only=True, trust_remote_code=False, **casing
            )
            model, report = load_pretrained(
                source.directory, head, output_loading_info=True, attn_implementation="eager"
            )
        except Exception as error:
            if "auto_map" in read_json_object(source.directory / "config.json"):
                raise BuildError(f"{source.name} needs code of its own, which roundserve never runs") from None
            raise BuildError(f"{source.name} cannot be loaded: {type(error).__name__}: {error}") from None
        # Encoders have a pooler that only a classifier's head reads.
        untrained = sorted(key for key in report["missing_keys"] if head.gives_logits or "pooler" not in key)
        if untrained:
            raise BuildError(
                f"{source.name} has an untrained head: it lacks {', '.join(untrained[:4])}, so its answers would be "
                "random. Fine-tune it for this task, or check the round's 'mode'."
            )
        if not tokenizer.is_fast:
            raise BuildError(f"the tokenizer of {source.name} has no {TOKENIZER_FILE} form, which offsets need")
        return cls(model.eval(), tokenizer)

    @property
    def labels(self) -> list[str]:
        names = self.model.config.id2label
        return [str(names[index]) for index in sorted(names)]

    @property
    def uses_segments(self) -> bool:
        """Whether transformers' own tokenizer would hand this model ``token_type_ids`` that it reads."""
        return (
            "token_type_ids" in self.tokenizer.model_input_names
            and "token_type_ids" in inspect.signature(self.model.forward).parameters
            and getattr(self.model.config, "type_vocab_size", 2) > 1
        )

    def max_length(self, wanted: int | None) -> int:
        positions: int | None = getattr(self.model.config, "max_position_embeddings", None)
        if positions is not None and positions > 0:
            positions -= first_position(self.model)
        else:
            positions = None
        if wanted is None:
            return min(positions or _LENGTH_IF_UNSTATED, int(self.tokenizer.model_max_length))
        if positions is not None and wanted > positions:
            raise BuildError(f"'max_length' is {wanted} but the checkpoint reads at most {positions} tokens")
        return wanted

    def save(self, directory: Path) -> None:
        """As transformers reads it: for insights, for ``save_mode: pretrained`` and for hand-written handlers."""
        self.model.save_pretrained(directory, max_shard_size="1000GB")
        self.tokenizer.save_pretrained(directory)


def first_position(model: Any) -> int:
    """RoBERTa and its kin number positions from just after the pad token, so 514 of them hold 512 tokens."""
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    padding: int | None = getattr(table, "padding_idx", None)
    return 0 if padding is None else padding + 1


def _check_files(source: Source) -> None:
    def has(*patterns: str) -> bool:
        return any(any(source.directory.glob(pattern)) for pattern in patterns)

    if not has("config.json"):
        raise BuildError(f"{source.name} has no config.json; name the folder that save_pretrained wrote")
    if not has("model*.safetensors", "pytorch_model*.bin"):
        raise BuildError(f"{source.name} has no weights: neither model.safetensors nor pytorch_model.bin")
    if not has(*_VOCABULARIES):
        raise BuildError(
            f"{source.name} has no tokenizer files ({', '.join(_VOCABULARIES)}); "
            "add them with tokenizer.save_pretrained"
        )
