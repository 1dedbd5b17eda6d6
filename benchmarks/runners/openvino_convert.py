"""Converts a checkpoint with OpenVINO's own converter. The graph ends in probabilities, or in a unit mean."""

import sys
from typing import Any

import openvino
import torch
from transformers import AutoConfig, AutoModel, AutoModelForSequenceClassification, AutoTokenizer


class _Whole(torch.nn.Module):
    def __init__(self, checkpoint: str) -> None:
        super().__init__()
        self.classifies = "Classification" in str(AutoConfig.from_pretrained(checkpoint).architectures)
        self.model = (AutoModelForSequenceClassification if self.classifies else AutoModel).from_pretrained(checkpoint)

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> Any:
        # Given whole, the mask passes by transformers' own masking code, which does not trace.
        output = self.model(ids, (mask[:, None, None, :] - 1) * 1e9)[0]
        if self.classifies:
            return output.softmax(-1)
        return torch.nn.functional.normalize((output * mask[:, :, None]).sum(1))


def main(checkpoint: str, folder: str) -> None:
    tokenizer: Any = AutoTokenizer.from_pretrained(checkpoint)
    example = tokenizer(["A short text.", "And one that is a little longer."], padding=True, return_tensors="pt")
    inputs = (example["input_ids"], example["attention_mask"])
    model = openvino.convert_model(_Whole(checkpoint).eval(), example_input=inputs)
    openvino.save_model(model, f"{folder}/model.xml", compress_to_fp16=False)
    tokenizer.backend_tokenizer.save(f"{folder}/tokenizer.json")


if __name__ == "__main__":
    main(*sys.argv[1:])
