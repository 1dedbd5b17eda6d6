"""Tiny real tokenizers of the three kinds whose offsets differ."""

from functools import cache
from string import ascii_letters, digits, punctuation

from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import PreTrainedTokenizerFast

KINDS = ["wordpiece", "bytes", "bytes-untrimmed", "sentencepiece"]
_CONTROL = ["<s>", "<pad>", "</s>", "<unk>"]
_CHARACTERS = [*ascii_letters, *digits, *punctuation, "很", "好"]
_WORDS = ["un", "day", "lovely", "cafe"]
_ENDINGS = ["believ", "able"]


def _wordpiece():
    pieces = [*_CONTROL, *_CHARACTERS, *_WORDS, *(f"##{piece}" for piece in [*_CHARACTERS, *_ENDINGS])]
    vocabulary = {piece: index for index, piece in enumerate(pieces)}
    tokenizer = Tokenizer(models.WordPiece(vocabulary, unk_token="<unk>"))
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=True)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece()
    return tokenizer


def _bytes():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(special_tokens=_CONTROL, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator([*_WORDS, *_ENDINGS, "a lovely day"], trainer)
    return tokenizer


def _sentencepiece():
    pieces = ["▁", *_CHARACTERS, *_ENDINGS, *(f"▁{word}" for word in _WORDS)]
    scored = [(piece, 0.0) for piece in _CONTROL] + [(piece, -1.0) for piece in pieces]
    tokenizer = Tokenizer(models.Unigram(scored, unk_id=3))
    tokenizer.normalizer = normalizers.NFKC()
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace()
    tokenizer.decoder = decoders.Metaspace()
    return tokenizer


@cache
def tiny_tokenizer(kind):
    makers = {"wordpiece": _wordpiece, "sentencepiece": _sentencepiece}
    tokenizer = makers.get(kind, _bytes)()
    tokenizer.post_processor = processors.RobertaProcessing(
        ("</s>", 2), ("<s>", 0), trim_offsets=kind == "bytes", add_prefix_space=False
    )
    names = dict(zip(["cls_token", "pad_token", "sep_token", "unk_token"], _CONTROL, strict=True))
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, model_max_length=128, **names)
