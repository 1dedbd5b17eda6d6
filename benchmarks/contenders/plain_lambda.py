"""A typical hand-written Lambda handler for embeddings. The benchmark runs it in a process of its own."""

import os
from typing import Any

import torch
from transformers import AutoModel, AutoTokenizer

tokenizer: Any = AutoTokenizer.from_pretrained(os.environ["CHECKPOINT"])
model = AutoModel.from_pretrained(os.environ["CHECKPOINT"]).eval()


def handler(event: dict[str, Any], context: object) -> dict[str, Any]:
    inputs = tokenizer(event["sentences"], padding=True, truncation=True, return_tensors="pt")
    with torch.inference_mode():
        sums = (model(**inputs).last_hidden_state * inputs["attention_mask"][:, :, None]).sum(1)
    return {"sentence_embeddings": torch.nn.functional.normalize(sums).tolist()}
