"""What the table of families says, against the models of transformers."""

import pytest
import torch
import transformers

from shared.models.families import FAMILIES, first_position, token_limit

SIZES = {"vocab_size": 20, "hidden_size": 48, "num_hidden_layers": 1, "num_attention_heads": 4, "intermediate_size": 8}
OWN_SIZES = {
    "layoutlmv3": {"coordinate_size": 8, "shape_size": 8, "visual_embed": False},
    "longformer": {"attention_window": 4},
    "luke": {"entity_vocab_size": 2},
    "xmod": {"default_language": "en_XX"},
}
UNLISTED = ["albert", "ernie"]


@pytest.mark.parametrize("pad", [0, 1, 3])
@pytest.mark.parametrize("family", [*(name for name, each in FAMILIES.items() if not each.encoder), *UNLISTED])
def test_the_first_position_is_the_row_that_transformers_reads(family, pad):
    sizes = SIZES | OWN_SIZES.get(family, {})
    config = transformers.AutoConfig.for_model(family, pad_token_id=pad, max_position_embeddings=16, **sizes)
    model, rows = transformers.AutoModel.from_config(config).eval(), []
    model.embeddings.position_embeddings.register_forward_pre_hook(lambda _, given: rows.append(given[0].flatten()))
    with torch.no_grad():
        model(input_ids=torch.tensor([[7, 8, 9, 10]]))

    first = rows[0][0].item()
    assert (first_position(config.to_dict()), token_limit(config.to_dict())) == (first, 16 - first)


@pytest.mark.parametrize("family", [name for name, each in FAMILIES.items() if each.encoder])
def test_the_half_that_embeds_is_of_that_family_and_has_no_limit(family):
    config = getattr(transformers, FAMILIES[family].encoder).config_class(n_positions=512)
    assert (config.model_type, token_limit(config.to_dict())) == (family, None)


def test_gpt2_states_its_limit_under_another_name():
    assert token_limit(transformers.GPT2Config(n_positions=77).to_dict()) == 77
