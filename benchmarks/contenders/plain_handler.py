"""A typical hand-written TorchServe handler: transformers, one text a request, padded or not.

This file is packed into the baselines' archives. The benchmark itself never imports it.
"""

from typing import Any

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer


class PlainHandler:
    def initialize(self, context: Any) -> None:
        folder = context.system_properties["model_dir"]
        self.padding = context.model_yaml_config["handler"]["padding"]
        self.tokenizer: Any = AutoTokenizer.from_pretrained(folder)
        self.model = AutoModelForSequenceClassification.from_pretrained(folder).eval()

    def handle(self, requests: list[dict[str, Any]], context: Any) -> list[dict[str, list[float]]]:
        texts = [request["body"]["text"] for request in requests]
        inputs = self.tokenizer(texts, padding=self.padding, truncation=True, max_length=512, return_tensors="pt")
        with torch.inference_mode():
            logits = self.model(inputs["input_ids"], inputs["attention_mask"]).logits
        return [{"prob": row} for row in logits.softmax(-1).tolist()]
