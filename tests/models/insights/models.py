"""Tiny seeded models, and plain Captum as the reference to hold insights against."""

import torch
from captum.attr import LayerIntegratedGradients
from transformers import AutoConfig, AutoModelForQuestionAnswering, AutoModelForSequenceClassification

from shared.models.tokens import Tokens

CLS, PAD, SEP = 0, 1, 2
_SIZES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 48}
_RELATIVE = {"relative_attention": True, "pos_att_type": ["c2p", "p2c"], "pooler_hidden_size": 32}
FAMILIES = {
    "bert": _SIZES,
    "roberta": _SIZES,
    "distilbert": {"dim": 32, "n_layers": 2, "n_heads": 2, "hidden_dim": 48},
    "deberta": _SIZES | _RELATIVE,
    "deberta-v2": _SIZES | _RELATIVE | {"conv_kernel_size": 3, "position_buckets": 8},
    "camembert": _SIZES,
    "xlm-roberta": _SIZES,
    "electra": _SIZES | {"embedding_size": 16},
    "albert": _SIZES | {"embedding_size": 16},
    "mpnet": _SIZES,
    "modernbert": _SIZES | {"cls_token_id": CLS, "sep_token_id": SEP, "classifier_pooling": "mean"},
}
WITH_SEGMENTS = {"bert", "electra", "albert"}


def tiny_model(family, *, answers=False, **settings):
    # Wider weights than the default bend the path, so that the number of steps matters.
    common = {"vocab_size": 60, "initializer_range": 0.3, "num_labels": 2 if answers else 3}
    ids = {"pad_token_id": PAD, "bos_token_id": CLS, "eos_token_id": SEP}
    config = AutoConfig.for_model(family, **common | ids | FAMILIES.get(family, {}) | settings)
    torch.manual_seed(0)
    head = AutoModelForQuestionAnswering if answers else AutoModelForSequenceClassification
    return head.from_config(config).eval()


def some_tokens(*lengths, seed=0):
    """Random tokens for one text or a pair, of these lengths."""
    generator = torch.Generator().manual_seed(seed)
    ids, segments, sources = [CLS], [0], [None]
    for source, length in enumerate(lengths):
        ids += [*torch.randint(3, 60, (length,), generator=generator).tolist(), SEP]
        segments += [source] * (length + 1)
        sources += [source] * length + [None]
    return Tokens(ids, segments, [(0, 0)] * len(ids), sources)


def plain_captum(model, tokens, target, steps, *, output="logits", pad_id=PAD, layer=None):
    """Returns unit importances, and the completeness error as a share of the logit's change."""

    def forward(ids):
        more = {"attention_mask": torch.ones_like(ids)}
        if model.config.model_type in WITH_SEGMENTS:
            more["token_type_ids"] = torch.tensor([tokens.segments]).expand_as(ids)
        return model(ids, **more)[output]

    ids = torch.tensor([tokens.ids])
    pairs = zip(tokens.ids, tokens.sources, strict=True)
    baseline = torch.tensor([[token if source is None else pad_id for token, source in pairs]])
    captum = LayerIntegratedGradients(forward, layer or model.base_model.embeddings)
    attributions, error = captum.attribute(
        ids, baseline, target=target, n_steps=steps, internal_batch_size=50, return_convergence_delta=True
    )
    totals = attributions.sum(dim=-1)[0].detach()
    change = (forward(ids) - forward(baseline))[0, target]
    return (totals / totals.norm()).numpy(), abs(error.item() / change.item())
