import numpy as np
import pytest
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from shared.models.insights.explainer import Explainer
from shared.models.tokens import Tokens

from .models import plain_captum

CHECKPOINT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


@pytest.mark.checkpoint
def test_a_trained_model_needs_under_half_of_captums_steps():
    tokenizer = AutoTokenizer.from_pretrained(CHECKPOINT)
    model = AutoModelForSequenceClassification.from_pretrained(CHECKPOINT).eval()
    explainer = Explainer(model, pad_id=tokenizer.pad_token_id, uses_segments=False)
    steps = []
    for text, target in [("It is a good day", 1), ("Not bad at all!", 1), ("Pretty, but never fun.", 0)]:
        encoded = tokenizer(text).encodings[0]
        tokens = Tokens(encoded.ids, encoded.type_ids, encoded.offsets, encoded.sequence_ids)
        importances, _ = plain_captum(model, tokens, target, steps=200, pad_id=tokenizer.pad_token_id)
        found = explainer.explain(tokens, target)
        assert found.converged
        assert np.dot(found.importances, importances) > 0.99
        steps.append(found.steps)
    assert np.mean(steps) < 25
