"""Loading a transformers checkpoint, and refusing at once one that could only give nonsense."""

import inspect
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import transformers

from ...engines import Hardware
from ...engines.torch import HeadOutput, TorchEngine, load_pretrained
from ...errors import BuildError
from ...files import read_json_object
from ...model import Model
from ...spec import TOKENIZER_FILE, Head, ModelSpec
from ...tokens import Tokens
from .encoder import first_position
from .export import export
from .fetch import VOCABULARY_FILES, WEIGHT_FILES, Source, model_files
from .origin import Origin
from .parity import check_parity
from .quantize import quantize


class Checkpoint(Origin):
    def __init__(self, source: Source, head: Head, do_lower_case: bool | None) -> None:
        if not source.has("config.json"):
            raise BuildError(f"{source.name} has no config.json; name the folder that save_pretrained wrote")
        if not source.has(*WEIGHT_FILES):
            raise BuildError(f"{source.name} has no weights: neither model.safetensors nor pytorch_model.bin")
        self.source, self.head, self.files = source, head, model_files(source.directory)
        self.tokenizer = load_tokenizer(source, do_lower_case)
        self._model = _load_model(source, head)
        config = self._model.config
        self.labels = [str(config.id2label[index]) for index in sorted(config.id2label)]
        self.problem_type = getattr(config, "problem_type", None)
        # Only if transformers' own tokenizer would hand the model segments that it reads.
        self.uses_segments = (
            "token_type_ids" in self.tokenizer.model_input_names
            and "token_type_ids" in inspect.signature(self._model.forward).parameters
            and getattr(config, "type_vocab_size", 2) > 1
        )
        positions = getattr(config, "max_position_embeddings", None) or 0
        self.positions = positions - first_position(self._model) if positions > 0 else None

    def save(self, directory: Path) -> None:
        """As transformers reads it: for insights, for ``save_mode: pretrained`` and for hand-written handlers."""
        self._model.save_pretrained(directory, max_shard_size="1000GB")
        self.tokenizer.save_pretrained(directory)

    def export(self, spec: ModelSpec, path: Path) -> None:
        export(self._model, spec, path)

    def round_to_int8(self, spec: ModelSpec, path: Path, samples: Sequence[Tokens], hardware: Hardware) -> None:
        if spec.engine == "onnx":
            quantize(path, spec, samples, hardware)
        else:
            export(self._model, spec, path)

    def prove(self, model: Model, texts: Sequence[str], hardware: Hardware) -> str:
        eager = TorchEngine(HeadOutput(self._model, model.spec), model.spec, hardware)
        difference = check_parity(model.engine, eager, model.tokenizer, texts, self.source.name)
        return f"Within {difference:.1e} of PyTorch"


def load_tokenizer(source: Source, do_lower_case: bool | None) -> Any:
    if not source.has(*VOCABULARY_FILES):
        raise BuildError(
            f"{source.name} has no tokenizer files ({', '.join(VOCABULARY_FILES)}); "
            "add them with tokenizer.save_pretrained"
        )
    transformers.logging.set_verbosity_error()  # what matters in its reports is checked here
    # With no configuration to name a class, a tokenizer.json still says all that is needed.
    named = source.has("config.json", "tokenizer_config.json")
    kind: Any = transformers.AutoTokenizer if named else transformers.PreTrainedTokenizerFast
    casing = {} if do_lower_case is None else {"do_lower_case": do_lower_case}
    try:
        tokenizer = kind.from_pretrained(source.directory, local_files_only=True, trust_remote_code=False, **casing)
    except Exception as error:
        raise _unloadable(source, error) from None
    if not tokenizer.is_fast:
        raise BuildError(f"the tokenizer of {source.name} has no {TOKENIZER_FILE} form, which offsets need")
    return tokenizer


def _load_model(source: Source, head: Head) -> Any:
    try:
        model, report = load_pretrained(source.directory, head, output_loading_info=True, attn_implementation="eager")
    except Exception as error:
        raise _unloadable(source, error) from None
    # Encoders have a pooler that only a classifier's head reads.
    untrained = sorted(key for key in report["missing_keys"] if head.gives_logits or "pooler" not in key)
    if untrained:
        raise BuildError(
            f"{source.name} has an untrained head: it lacks {', '.join(untrained[:4])}, so its answers would be "
            "random. Fine-tune it for this task, or check the round's 'mode'."
        )
    return model.eval()


def _unloadable(source: Source, error: Exception) -> BuildError:
    if source.has("config.json") and "auto_map" in read_json_object(source.directory / "config.json"):
        return BuildError(f"{source.name} needs code of its own, which roundserve never runs")
    return BuildError(f"{source.name} cannot be loaded: {type(error).__name__}: {error}")
