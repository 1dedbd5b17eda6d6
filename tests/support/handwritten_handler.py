"""A handler in Dynabench's style: it loads its own model and uses only the documented helpers."""

import torch
from captum.attr import LayerIntegratedGradients
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from settings import my_secret
from shared import (
    captum_sequence_forward,
    check_fields,
    construct_input_ref,
    generate_response_signature,
    get_word_token,
    handler_initialize,
    summarize_attributions,
)

loaded = {}


def handle(data, context):
    if not loaded:
        model_dir, _, device, config = handler_initialize(context)
        model = AutoModelForSequenceClassification.from_pretrained(model_dir).to(device).eval()
        loaded.update(model=model, tokenizer=AutoTokenizer.from_pretrained(model_dir), device=device, config=config)
    if data is None:
        return None
    model, tokenizer, config = loaded["model"], loaded["tokenizer"], loaded["config"]
    body = data[0]["body"]
    check_fields(body, ["hypothesis", "insight"])
    ids, baseline, mask = construct_input_ref(body["hypothesis"], tokenizer, loaded["device"])
    if body["insight"]:
        captum = LayerIntegratedGradients(captum_sequence_forward, model.base_model.embeddings)
        attributions = captum.attribute(ids, baseline, target=body["target"], additional_forward_args=(mask, 0, model))
        return [{"words": get_word_token(ids, tokenizer), "importances": summarize_attributions(attributions).tolist()}]
    with torch.no_grad():
        prob = captum_sequence_forward(ids, mask, 0, model).softmax(-1)[0].tolist()
    parts = [body["hypothesis"], prob]
    signed = generate_response_signature(config["my_task_id"], config["my_round_id"], my_secret, parts)
    return [{"prob": prob, "signed": signed}]
