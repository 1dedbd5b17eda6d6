"""The small steps of an insight, for the Explainer and for hand-written handlers alike."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor

_PARTIAL_CHARACTER = "\N{REPLACEMENT CHARACTER}"


def construct_input_ref(text: str, tokenizer: Any, device: torch.device | str) -> tuple[Tensor, Tensor, Tensor]:
    """Returns `(input_ids, baseline_ids, attention_mask)`, each of shape (1, tokens).

    The text is cut to the transformers tokenizer's `model_max_length`. Text that looks like a
    control token is read as ordinary characters.
    """
    ids, special = _encode_as_plain_text(text, tokenizer)
    input_ids = torch.tensor([ids], device=device)
    return input_ids, baseline_ids(input_ids, special, tokenizer.pad_token_id), torch.ones_like(input_ids)


def baseline_ids(input_ids: Tensor, special: Sequence[bool], pad_id: int) -> Tensor:
    """The input with nothing said: its special tokens stay, and all others become padding."""
    return torch.where(torch.tensor(special, device=input_ids.device), input_ids, pad_id)


def captum_sequence_forward(
    inputs: Tensor, attention_mask: Tensor | None, position: int, model: Any, **more_inputs: Tensor
) -> Tensor:
    """The model's output number `position`: 0 for logits or start logits, 1 for end logits."""
    output: Tensor = model(inputs, attention_mask=attention_mask, **more_inputs)[position]
    return output


def summarize_attributions(attributions: Tensor) -> Tensor:
    """From (1, tokens, hidden) to one importance per token, with unit norm. Zeros stay zeros."""
    return unit_norm(attributions.sum(dim=-1).squeeze(0))


def unit_norm(values: Tensor) -> Tensor:
    """Scales to unit L2 norm. Gives zeros where there is no direction to keep, and never NaN."""
    # In single precision the squares of very small attributions would vanish.
    precise = values.double()
    norm = torch.linalg.vector_norm(precise)
    if norm == 0 or not norm.isfinite():
        return torch.zeros_like(values)
    return torch.div(precise, norm).to(values.dtype)


def get_word_token(input_ids: Tensor | Sequence[int], tokenizer: Any) -> list[str]:
    """One readable string per token, with no `Ġ`, `##` or byte debris.

    Where several tokens share a character, the first has it and the others are empty. Ids hold only
    what the tokenizer kept, so an uncased one gives lower case; `words.token_words` has the text itself.
    """
    words: list[str] = []
    decoded: list[str] = []
    pending: list[str] = []
    tokens: list[str] = tokenizer.convert_ids_to_tokens(torch.as_tensor(input_ids).flatten().tolist())
    ends_a_run = {*tokenizer.all_special_tokens, ""}
    for token, following in pairwise([*tokens, ""]):
        pending.append(token)
        # Decoders leave the first token's "##" in place, so a throwaway letter goes first.
        decoded.append(tokenizer.convert_tokens_to_string(["a", *pending])[1:])
        if not decoded[-1].endswith(_PARTIAL_CHARACTER) or following in ends_a_run:
            words += _share_out(decoded)
            pending, decoded = [], []
    return words


def _share_out(decoded: list[str]) -> list[str]:
    """Given ever longer decodings of a run of tokens, gives each token the characters it begins."""
    whole = decoded[-1].rstrip(_PARTIAL_CHARACTER)
    words, start = [], 0
    for prefix in decoded:
        begun = len(prefix.rstrip(_PARTIAL_CHARACTER)) + prefix.endswith(_PARTIAL_CHARACTER)
        word = whole[start:begun]
        words.append(word.strip() or word)
        start = max(start, begun)
    return words


def _encode_as_plain_text(text: str, tokenizer: Any) -> tuple[list[int], list[bool]]:
    """Returns the ids, and which of them are special tokens that the tokenizer added."""
    encoded = tokenizer(text, split_special_tokens=True, truncation=True, return_special_tokens_mask=True)
    control = set(tokenizer.all_special_ids) - {tokenizer.unk_token_id}
    room = tokenizer.model_max_length - sum(encoded["special_tokens_mask"])
    ids: list[int] = []
    special: list[bool] = []
    for token_id, added in zip(encoded["input_ids"], encoded["special_tokens_mask"], strict=True):
        pieces = [token_id]
        if not added:
            # A sentencepiece vocabulary lists "</s>" as a piece, and finds it even when told to split.
            if token_id in control:
                pieces = tokenizer.convert_tokens_to_ids(list(tokenizer.convert_ids_to_tokens(token_id)))
            pieces = pieces[:room]
            room -= len(pieces)
        ids += pieces
        special += [bool(added)] * len(pieces)
    return ids, special
