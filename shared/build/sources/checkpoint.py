"""Loading a transformers checkpoint, and refusing at once one that could only give nonsense."""

import inspect
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...errors import BuildError
from ...files import read_json_object, write_json
from ...models.engines.torch import AUTO_CLASSES, HeadOutput, TorchEngine, load_pretrained
from ...models.model import Model
from ...models.spec import Hardware, Head
from ...terminal import say
from ..parity import check_parity
from .base import LoadedModel
from .fetch import WEIGHT_FILES, Source, model_files
from .vocabulary import load_tokenizer, markers

_SPARE = re.compile(r"pooler|position_|predictions|lm_head|^cls\.|^vocab_")
"""Weights left over from pretraining."""


class Checkpoint(LoadedModel):
    def __init__(self, source: Source, head: Head, do_lower_case: bool | None) -> None:
        if not source.has("config.json"):
            raise BuildError(f"{source.name} has no config.json; name the folder that save_pretrained wrote")
        if not source.has(*WEIGHT_FILES):
            raise BuildError(f"{source.name} has no weights: neither model.safetensors nor pytorch_model.bin")
        self.source, self.head, self.files = source, head, model_files(source.directory)
        self.tokenizer = load_tokenizer(source, do_lower_case)
        self.model = _load_model(source, head)
        _check_fit(self.model, self.tokenizer, source, head)
        config = self.model.config
        self.labels = [str(config.id2label[index]) for index in sorted(config.id2label)]
        self.config = config.to_dict()
        # Only if transformers' own tokenizer would hand the model segments that it reads.
        self.uses_segments = (
            "token_type_ids" in self.tokenizer.model_input_names
            and "token_type_ids" in inspect.signature(self.model.forward).parameters
            and getattr(config, "type_vocab_size", 2) > 1
        )

    def save(self, directory: Path) -> None:
        """As transformers reads it: for insights, for ``save_mode: pretrained`` and for hand-written handlers."""
        self.model.save_pretrained(directory, max_shard_size="1000GB")
        self.tokenizer.save_pretrained(directory)
        config = read_json_object(directory / "config.json")
        config.pop("transformers_version", None)  # the record has it, outside the digest
        write_json(directory / "config.json", config)

    def prove(self, model: Model, texts: Sequence[str], hardware: Hardware) -> str:
        eager = TorchEngine(HeadOutput(self.model, model.spec), model.spec, hardware)
        difference = check_parity(model, texts, eager, "PyTorch", "try another 'save_mode'")
        return f"Within {difference:.1e} of PyTorch"


def _load_model(source: Source, head: Head) -> Any:
    settings = read_json_object(source.directory / "config.json")
    # transformers would quietly put its own class for that model_type in place of the checkpoint's.
    if AUTO_CLASSES[head] in settings.get("auto_map", ()):
        raise source.needs_own_code()
    try:
        model, report = load_pretrained(source.directory, head, output_loading_info=True, attn_implementation="eager")
    except Exception as error:
        raise source.unloadable(error) from None
    if model.config.is_encoder_decoder:
        raise BuildError(f"{source.name} is an encoder-decoder ({model.config.model_type}); roundserve serves encoders")
    # Encoders have a pooler that only a classifier's head reads.
    untrained = sorted(key for key in report["missing_keys"] if head.gives_logits or "pooler" not in key)
    if untrained:
        raise BuildError(
            f"{source.name} has an untrained head: it lacks {', '.join(untrained[:4])}, so its answers would be "
            "random. Fine-tune it for this task, or check the round's 'mode'."
        )
    if head.gives_logits and (unused := sorted(key for key in report["unexpected_keys"] if not _SPARE.search(key))):
        say(f"Warning: {type(model).__name__} does not use {', '.join(unused[:4])} of {source.name}.")
    for key in report["missing_keys"]:  # the unread pooler, which transformers filled at random
        model.state_dict()[key].zero_()
    return model.eval()


def _check_fit(model: Any, tokenizer: Any, source: Source, head: Head) -> None:
    rows, vocabulary = model.get_input_embeddings().num_embeddings, tokenizer.get_vocab()
    unreachable = set(tokenizer.all_special_tokens) - set(markers(tokenizer))
    if beyond := [name for name, number in vocabulary.items() if number >= rows and name not in unreachable]:
        raise BuildError(
            f"the tokenizer of {source.name} has tokens that its model lacks, such as {beyond[0]!r}; "
            "call resize_token_embeddings before training, or save the tokenizer that it was trained with"
        )
    if head in (Head.SEQUENCE, Head.SPAN) and tokenizer.padding_side == "left":
        raise BuildError(f"{source.name} keeps its class token last; roundserve serves those that keep it first")
