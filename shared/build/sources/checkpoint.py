"""Loading a transformers checkpoint, and refusing at once one that could only give nonsense."""

import inspect
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from ...errors import BuildError, InvalidField
from ...files import read_json_object, write_json
from ...models.engines.torch import AUTO_CLASSES, HeadOutput, TorchEngine, load_as, load_pretrained
from ...models.insights.layers import embed
from ...models.model import Model
from ...models.spec import Hardware, Head
from ...terminal import say
from ..parity import check_parity
from .adapter import ADAPTER_CONFIG, Adapter
from .base import LoadedModel
from .fetch import VOCABULARY_FILES, WEIGHT_FILES, Source, model_files
from .merging import merged
from .vocabulary import load_tokenizer, markers

_SPARE = re.compile(r"pooler|position_|predictions|lm_head|^cls\.|^vocab_")
"""Weights left over from pretraining."""
_HEADS = re.compile(r"(classifier|decoder|head|qa_outputs|score)\.")
_MASKED = "AutoModelForMaskedLM"


class Checkpoint(LoadedModel):
    def __init__(self, source: Source, head: Head, do_lower_case: bool | None, adapter: Adapter | None = None) -> None:
        """With an adapter, `source` is its base."""
        if not source.has("config.json"):
            raise BuildError(f"{source.name} has no config.json; name the folder that save_pretrained wrote")
        if not source.has(*WEIGHT_FILES):
            raise BuildError(f"{source.name} has no weights: neither model.safetensors nor pytorch_model.bin")
        self.source, self.head = adapter.source if adapter else source, head
        self.files = model_files(self.source.directory)
        self.tokenizer = load_tokenizer(self.source if self.source.has(*VOCABULARY_FILES) else source, do_lower_case)
        self.model = _load_model(source, head, adapter)
        _check_fit(self.model, self.tokenizer, self.source, head)
        self.has_embedding_layer = not head.gives_logits or _has_embedding_layer(self.model, self.tokenizer, source)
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
        eager = TorchEngine(HeadOutput(self.model, model.spec), model.spec, hardware)  # transformers' own forward
        difference = check_parity(model, texts, eager, "PyTorch", "try another 'save_mode'")
        return f"Within {difference:.1e} of PyTorch"


def _load_model(source: Source, head: Head, adapter: Adapter | None) -> Any:
    if source.has(ADAPTER_CONFIG):
        say(f"Warning: {source.name} has whole weights, so the adapter beside them is not applied.")
    options: dict[str, Any] = adapter.head_settings(source) | {"ignore_mismatched_sizes": True} if adapter else {}
    try:
        if "id2label" in options:
            options["id2label"] = {int(index): name for index, name in options["id2label"].items()}
        model, report = load_pretrained(
            source.directory, head, output_loading_info=True, attn_implementation="eager", **options
        )
    except Exception as error:
        raise source.unloadable(error) from None
    missing = {*report["missing_keys"], *(key for key, *_ in report["mismatched_keys"])}
    unused = [key for key in _unused(report) if head.gives_logits or not _HEADS.match(key)]
    _check_own_class(source, AUTO_CLASSES[head], model, unused)
    if adapter:
        model, replaced = merged(model, adapter, keeps_head=AUTO_CLASSES[head] != "AutoModel")
        source, missing = adapter.source, missing - replaced
    # Encoders have a pooler that only a classifier's head reads.
    untrained = sorted(key for key in missing if head.gives_logits or "pooler" not in key)
    if untrained:
        raise BuildError(
            f"{source.name} has an untrained head: it lacks {', '.join(untrained[:4])}, so its answers would be "
            "random. Fine-tune it for this task, or check the round's 'mode'."
            + (" An adapter must list these under modules_to_save." if adapter else "")
        )
    if head.gives_logits and unused:
        say(f"Warning: {type(model).__name__} does not use {', '.join(unused[:4])} of {source.name}.")
    for key in missing:  # the unread pooler, which transformers filled at random
        model.state_dict()[key].zero_()
    return model.eval()


def load_masked(source: Source, adapter: Adapter | None) -> Any:
    """A masked language model with its head. With an adapter, `source` is its base."""
    needs = "sparse_embedding needs a masked language model"
    if source.graph:
        raise BuildError(f"{needs} in PyTorch's weights, and {source.name} is an ONNX graph")
    try:
        model, report = load_as(_MASKED, source.directory, output_loading_info=True)
    except Exception as error:
        raise BuildError(f"{needs}, and {source.name} cannot be loaded as one: {str(error)[:200]}") from None
    _check_own_class(source, _MASKED, model, _unused(report))
    model, replaced = merged(model, adapter, keeps_head=True) if adapter else (model, set())
    if missing := sorted({*report["missing_keys"]} - replaced):
        raise BuildError(f"{needs}, and {source.name} lacks {', '.join(missing[:4])}; check the round's 'mode'")
    return model


def _unused(report: dict[str, Any]) -> list[str]:
    return sorted(key for key in report["unexpected_keys"] if not _SPARE.search(key))


def _check_own_class(source: Source, auto_class: str, model: Any, unused: list[str]) -> None:
    """transformers quietly puts its class for the ``model_type`` in place of the one that ``auto_map`` names.

    That is right only if it has since taken in that very architecture.
    """
    classes = read_json_object(source.directory / "config.json").get("auto_map") or {}
    if auto_class not in classes:
        return
    own, taken = str(classes[auto_class]).rpartition(".")[2], type(model).__name__
    if own.casefold() != taken.casefold():
        raise source.needs_own_code(f"its auto_map names {own}, and transformers would run it as {taken}")
    if unused:
        raise source.needs_own_code(f"transformers' {taken} has no place for its {', '.join(unused[:4])}")
    say(f"Taking transformers' {taken} for {source.name}, whose own code is not run")


def _check_fit(model: Any, tokenizer: Any, source: Source, head: Head) -> None:
    rows, vocabulary = model.get_input_embeddings().num_embeddings, tokenizer.get_vocab()
    unreachable = set(tokenizer.all_special_tokens) - set(markers(tokenizer))
    if beyond := [name for name, number in vocabulary.items() if number >= rows and name not in unreachable]:
        raise BuildError(
            f"the tokenizer of {source.name} has tokens that its model lacks, such as {beyond[0]!r}; "
            "call resize_token_embeddings before training, or save the tokenizer that it was trained with"
        )
    ids = tokenizer("a")["input_ids"]
    is_last = tokenizer.padding_side == "left" and ids[0] != ids[-1] == tokenizer.cls_token_id
    if head in (Head.SEQUENCE, Head.SPAN) and is_last:
        raise BuildError(
            f"{source.name} keeps its class token last and needs padding on the left, as XLNet does; "
            "roundserve pads on the right"
        )
    if model.config.is_encoder_decoder:
        try:
            with torch.no_grad():
                model(input_ids=torch.tensor([ids]))
        except Exception as error:
            raise BuildError(
                f"{source.name} is an encoder-decoder ({model.config.model_type}) that does not run on a text alone, "
                f"as BART and T5 do. {type(error).__name__}: {error}"
            ) from None


def _has_embedding_layer(model: Any, tokenizer: Any, source: Source) -> bool:
    ids = torch.tensor([tokenizer("a good day")["input_ids"]])
    try:
        embed(model, ids, lambda: model(input_ids=ids, attention_mask=torch.ones_like(ids)))
    except InvalidField:
        return False
    except Exception as error:  # transformers reads some settings only now
        cause = f"{type(error).__name__}: {str(error).partition(chr(10))[0]}"
        raise BuildError(f"{source.name} does not run in transformers; check its config.json. {cause}") from None
    return True
