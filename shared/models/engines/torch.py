"""PyTorch, eager or traced, on the CPU or on a GPU."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from ...files import read_json_object
from ..families import family_of
from ..spec import REMAINDER_FILE, Hardware, Head, ModelSpec
from ..tokens import Floats, Tokens
from . import transformers4
from .base import Engine
from .batching import pad, unpad

AUTO_CLASSES = {
    Head.SEQUENCE: "AutoModelForSequenceClassification",
    Head.TOKEN: "AutoModelForTokenClassification",
    Head.SPAN: "AutoModelForQuestionAnswering",
    Head.HIDDEN: "AutoModel",
    Head.FIRST_HIDDEN: "AutoModel",
}


def class_for(model_type: object, head: Head) -> str:
    """The name in transformers of what loads such a model. As in sentence-transformers, T5 embeds by its encoder."""
    auto = AUTO_CLASSES[head]
    return family_of(model_type).encoder or auto if auto == "AutoModel" else auto


def load_pretrained(directory: Path, head: Head, **options: Any) -> Any:
    model_type = read_json_object(directory / "config.json").get("model_type")
    return load_as(class_for(model_type, head), directory, **options)


def load_as(class_name: str, directory: Path, **options: Any) -> Any:
    """A transformers model in fp32, from local files, running none of the checkpoint's own code."""
    import transformers

    transformers.logging.disable_progress_bar()
    config = read_json_object(directory / "config.json")
    return getattr(transformers, class_name).from_pretrained(
        directory,
        local_files_only=True,
        trust_remote_code=False,
        weights_only=True,
        adapter_kwargs={"subfolder": "no-adapter"},  # or what is loaded would depend on whether peft is installed
        **{transformers4.dtype_option(): torch.float32},
        **transformers4.renamed_settings(config),
        **options,
    )


def load_archived(directory: Path, head: Head) -> Any:
    """The transformers model of an archive, whichever way its weights are stored."""
    if not (directory / REMAINDER_FILE).is_file():
        return load_pretrained(directory, head)
    import transformers

    from .weights import read_weights

    transformers.logging.disable_progress_bar()
    renamed = transformers4.renamed_settings(read_json_object(directory / "config.json"))
    config = transformers.AutoConfig.from_pretrained(
        directory, local_files_only=True, trust_remote_code=False, **renamed
    )
    kind, in_fp32 = getattr(transformers, config.architectures[0]), {transformers4.dtype_option(): torch.float32}
    return kind.from_pretrained(None, config=config, state_dict=read_weights(directory), **in_fp32)


class HeadOutput(torch.nn.Module):
    """A transformers model with positional inputs and one output tensor, as exporters want it."""

    def __init__(self, model: Any, spec: ModelSpec) -> None:
        super().__init__()
        self.model = model
        self.spec = spec
        self.eval()

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor, token_type_ids: torch.Tensor) -> Any:
        output = self.model(input_ids=input_ids, attention_mask=attention_mask, **self._options(token_type_ids))
        if self.spec.head is Head.SPAN:
            return torch.stack([output.start_logits, output.end_logits], dim=2)
        if self.spec.head is Head.FIRST_HIDDEN:
            return output.last_hidden_state[:, 0]
        return output.last_hidden_state if self.spec.head is Head.HIDDEN else output.logits

    def _options(self, token_type_ids: torch.Tensor) -> dict[str, Any]:
        segments = {"token_type_ids": token_type_ids} if self.spec.uses_segments else {}
        return {
            "return_dict": True,
            **segments,
            **({"use_cache": False} if self.model.config.is_encoder_decoder else {}),
        }


class LastTokenOutput(HeadOutput):
    """A classifier that reads an encoder-decoder's last end-of-text, or a decoder's last token that is no pad.

    In a batch transformers finds it only if each row has as many end-of-texts, or is padded as the configuration says.
    """

    def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor, token_type_ids: torch.Tensor) -> Any:
        model, options = self.model, self._options(token_type_ids) | {"use_cache": False}
        if model.config.is_encoder_decoder:
            head, readable = model.classification_head, attention_mask * (input_ids == model.config.eos_token_id).long()
            if hasattr(model, "_shift_right"):  # T5 leaves this to its classifier
                options["decoder_input_ids"] = model._shift_right(input_ids)
        else:
            head, pad_id = model.score, _own_pad_id(model)
            readable = attention_mask if pad_id is None else attention_mask * (input_ids != pad_id).long()
        hidden = model.base_model(input_ids=input_ids, attention_mask=attention_mask, **options).last_hidden_state
        texts, tokens = (torch.arange(size, device=hidden.device) for size in input_ids.shape)
        last = (tokens * readable).max(dim=1).values
        return head(hidden.flatten(0, 1).index_select(0, texts * input_ids.shape[1] + last))


def head_output(model: Any, spec: ModelSpec) -> HeadOutput:
    """For batches that are padded on the right, with the spec's id."""
    if model.config.is_encoder_decoder:
        misreads = hasattr(model, "classification_head")
    else:
        misreads = hasattr(model, "score") and _own_pad_id(model) != spec.pad_id
    return (LastTokenOutput if misreads and spec.head is Head.SEQUENCE else HeadOutput)(model, spec)


def _own_pad_id(model: Any) -> int | None:
    return getattr(model.config.get_text_config(), "pad_token_id", None)


def open_eager(path: Path, spec: ModelSpec, hardware: Hardware) -> Engine:
    return TorchEngine(head_output(load_archived(path.parent, spec.head), spec), spec, hardware)


def open_traced(path: Path, spec: ModelSpec, hardware: Hardware) -> Engine:
    return TorchEngine(load_traced(path, hardware.device), spec, hardware)


def load_traced(path: Path, device: str) -> torch.nn.Module:
    with warnings.catch_warnings(action="ignore"):  # TorchScript is deprecated, which its users know
        module: torch.nn.Module = torch.jit.load(str(path), map_location=device)
    retarget(module, device)
    return module


def retarget(module: torch.nn.Module, device: str) -> None:
    """Tracing wrote "cpu" wherever the model makes a tensor, and ``map_location`` moves only weights."""
    for part in module.modules():
        scripted: Any = part._c
        for method in scripted._method_names():
            for node in scripted._get_method(method).graph.findAllNodes("prim::Constant"):
                if node.output().type().kind() == "DeviceObjType":
                    node.s_("value", device)


def claim(hardware: Hardware) -> None:
    torch.set_num_threads(hardware.threads)
    # TorchServe's BaseHandler turns TF32 on, which would move scores past the build's tolerance.
    torch.set_float32_matmul_precision("highest")


class TorchEngine(Engine):
    def __init__(self, module: torch.nn.Module, spec: ModelSpec, hardware: Hardware) -> None:
        claim(hardware)
        self._module = module.to(hardware.device)
        self._spec = spec
        self._device = hardware.device
        if hardware.device != "cpu":
            self.token_budget, self.max_padding = 16_384, 0.5  # a GPU would rather pad than wait

    def run_batch(self, batch: Sequence[Tokens]) -> list[Floats]:
        inputs = [torch.from_numpy(array).to(self._device) for array in pad(batch, self._spec.pad_id).values()]
        # TorchScript's optimiser would compile again for each new shape.
        with torch.inference_mode(), torch.jit.optimized_execution(False):  # type: ignore[attr-defined]
            return unpad(self._module(*inputs).cpu().numpy(), batch, self._spec.head)
