"""Tiny seeded checkpoints with real tokenizers, saved as transformers saves them."""

import string

import torch
import transformers
from tokenizers.pre_tokenizers import ByteLevel

FAMILIES = ("bert", "roberta", "distilbert", "xlm-roberta", "deberta-v2")
WORDS = """the a is was it in no all are of and where key shed soup cold good bad day lovely pebble cup cups blue
tea time film plot dull cast wonderful awful love hate not very who what one two red green cat dog""".split()  # noqa: SIM905
SENTENCES = [
    "The soup was cold.",
    "It is a good day",
    "A dull plot, saved by a wonderful cast!",
    "Bad.",
    "crème brûlée 👩‍🚀 很好",
    "Who is in the shed? The cat and the dog are, and it is tea time.",
    "The soup was good.",
]
_CHARACTERS = string.ascii_lowercase + string.digits + string.punctuation
LATER_FAMILIES = ("bart", "t5", "gpt2", "qwen2", "qwen3", "llama", "modernbert")
_GROUPED = {"intermediate_size": 64, "num_key_value_heads": 2, "head_dim": 8, "max_position_embeddings": 512}
_OWN_SIZES = {
    "bart": {"encoder_ffn_dim": 64, "decoder_ffn_dim": 64, "decoder_layers": 2, "decoder_attention_heads": 4},
    "distilbert": {"hidden_dim": 64},
    "gpt2": {"n_inner": 64, "n_positions": 512},
    "modernbert": {"intermediate_size": 64, "local_attention": 8, "cls_token_id": 0, "sep_token_id": 2},
    "t5": {"d_ff": 64, "d_kv": 8, "num_decoder_layers": 2, "decoder_start_token_id": 0},
    **dict.fromkeys(("llama", "qwen2", "qwen3"), _GROUPED),
}
_CLASSES = {
    "sequence": transformers.AutoModelForSequenceClassification,
    "token": transformers.AutoModelForTokenClassification,
    "span": transformers.AutoModelForQuestionAnswering,
    "hidden": transformers.AutoModel,
    "masked": transformers.AutoModelForMaskedLM,
}


def save_checkpoint(directory, family="bert", head="sequence", labels=("negative", "positive"), seed=0, **settings):
    """Save a two-layer model that reads 512 tokens; `settings` go to its config. Returns `directory`."""
    tokenizer = make_tokenizer(family)
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    sizes |= _OWN_SIZES.get(family, {"intermediate_size": 64})
    if family in LATER_FAMILIES:
        sizes |= {"bos_token_id": tokenizer.bos_token_id, "eos_token_id": tokenizer.eos_token_id}
    if "roberta" in family:
        sizes |= {"max_position_embeddings": 514, "type_vocab_size": 1}
    if family == "deberta-v2":
        sizes |= {"pooler_hidden_size": 32, "relative_attention": True, "pos_att_type": ["p2c", "c2p"]}
    if labels and head != "span":
        sizes |= {"id2label": dict(enumerate(labels)), "label2id": {name: at for at, name in enumerate(labels)}}
    config = transformers.AutoConfig.for_model(
        family, vocab_size=len(tokenizer), **{"pad_token_id": tokenizer.pad_token_id} | sizes | settings
    )
    torch.manual_seed(seed)
    model = _CLASSES[head].from_config(config)
    with torch.no_grad():  # the default start is so near zero that a lost bias would go unseen
        for parameter in model.parameters():
            parameter.add_(0.15 * torch.randn_like(parameter))
    model.save_pretrained(directory)
    tokenizer.save_pretrained(directory)
    return directory


def make_tokenizer(family):
    merges = {}
    for word in (f"Ġ{word}" for word in WORDS):
        merges |= {word[: end + 1]: (word[:end], word[end]) for end in range(1, len(word))}
    if family in ("gpt2", "qwen2", "qwen3", "llama"):
        vocab = _numbered([*sorted(ByteLevel.alphabet()), *merges, "<|endoftext|>"])
        if family == "gpt2":  # which adds no special token, and has none for padding
            return transformers.GPT2Tokenizer(vocab, list(merges.values()), model_max_length=512)
        start = {"bos_token": "<s>", "add_bos_token": True} if family == "llama" else {}
        kind = transformers.GPT2Tokenizer if start else transformers.Qwen2Tokenizer
        return kind(vocab, list(merges.values()), model_max_length=512, padding_side="left", **start)
    if family == "t5":
        pieces = ["▁", *_CHARACTERS, *string.ascii_uppercase, *(f"▁{word}" for word in WORDS)]
        vocab = [(name, 0.0) for name in ("<pad>", "</s>", "<unk>")] + [(piece, -5.0) for piece in pieces]
        return transformers.T5Tokenizer(vocab, extra_ids=2, model_max_length=512)
    if family in ("roberta", "bart", "modernbert"):
        names = ["<s>", "<pad>", "</s>", "<unk>", *sorted(ByteLevel.alphabet()), *merges, "<mask>"]
        return transformers.RobertaTokenizer(_numbered(names), list(merges.values()), model_max_length=512)
    if family in ("xlm-roberta", "deberta-v2"):
        is_xlm = family == "xlm-roberta"
        specials = ["<s>", "<pad>", "</s>", "<unk>"] if is_xlm else ["[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]"]
        pieces = ["▁", *_CHARACTERS, *string.ascii_uppercase, *(f"▁{word}" for word in WORDS)]
        vocab = [(name, 0.0) for name in specials] + [(piece, -5.0) for piece in pieces] + [("<mask>", 0.0)] * is_xlm
        kind = transformers.XLMRobertaTokenizer if is_xlm else transformers.DebertaV2Tokenizer
        return kind(vocab=vocab, model_max_length=512)
    names = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS, *_CHARACTERS, *(f"##{c}" for c in _CHARACTERS)]
    kind = transformers.DistilBertTokenizer if family == "distilbert" else transformers.BertTokenizer
    return kind(_numbered(names), model_max_length=512)


def _numbered(names):
    return {name: number for number, name in enumerate(dict.fromkeys(names))}


class Reference:
    """Plain transformers on a checkpoint: the independent answer that ours is held to."""

    def __init__(self, source, head="sequence"):
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(source)
        self.model = _CLASSES[head].from_pretrained(source).eval()

    def encode(self, *texts):
        return self.tokenizer(*texts, truncation=True, return_tensors="pt")

    @torch.no_grad()
    def logits(self, *texts):
        return self.model(**self.encode(*texts)).logits[0]

    def prob(self, *texts):
        return self.logits(*texts).softmax(-1).tolist()
