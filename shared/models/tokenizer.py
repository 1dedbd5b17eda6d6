"""Text to `Tokens`, through the ``tokenizers`` library alone.

Special tokens are added here, around text that was encoded without any. So a user who types
``</s>`` or ``[SEP]`` gets ordinary characters, and nothing is reconfigured between calls, which
makes one tokenizer safe to share between threads.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tokenizers

from .normalizer import Normalizer
from .tokens import Pieces as Pieces, Tokens

_UNKNOWN = re.compile(r"\W+unk\W+", re.IGNORECASE)
_CHARACTERS_A_TOKEN = 6
"""More than most texts have. For one that has more still, a second and longer part is taken."""
_MARGIN = 1000
"""Where a text is cut before it is tokenized, this many characters beside the cut are never used."""


@dataclass(frozen=True, slots=True)
class _Slot:
    """A place in the model's input layout: one special token, or all of text number `source`."""

    id: int
    segment: int
    source: int | None


class Tokenizer:
    def __init__(self, path: Path, max_length: int) -> None:
        self.max_length = max_length
        self._backend: Any = tokenizers.Tokenizer.from_file(str(path))
        self.keeps_end: bool = (self._backend.truncation or {}).get("direction") == "left"
        """Whether a text that is too long loses its start."""
        self._backend.no_padding()
        self._backend.no_truncation()
        self._backend.encode_special_tokens = True
        self._layouts = {1: self._layout_of("a"), 2: self._layout_of("a", "a")}
        added = self._backend.get_added_tokens_decoder()
        self.special_names: dict[int, str] = {
            slot.id: str(self._backend.id_to_token(slot.id)) for slot in self._layouts[2] if slot.source is None
        }
        self._control_ids = {
            number for number, token in added.items() if token.special and "unk" not in token.content.lower()
        }
        self.subword_prefix: str = getattr(self._backend.model, "continuing_subword_prefix", None) or ""
        """What starts a piece from within a word, if the vocabulary marks those."""
        unknown = (number for number, token in added.items() if _UNKNOWN.fullmatch(token.content))
        self.unknown_id: int | None = next(unknown, None)
        self.normalizer: Normalizer | None = None
        """Set for a round with ``normalize_text``. Offsets still refer to the text as it was given."""

    def lower_case(self) -> None:
        """From now on, as sentence-transformers does for a model saved with ``do_lower_case``. Offsets stay true."""
        steps = [tokenizers.normalizers.Lowercase(), self._backend.normalizer]
        self._backend.normalizer = tokenizers.normalizers.Sequence([each for each in steps if each is not None])

    def name_of(self, number: int) -> str:
        """Empty for a row of the model's vocabulary that no token has."""
        return self._backend.id_to_token(number) or ""

    def encode(self, *texts: str) -> Tokens:
        """One text or a pair, cut to the model's length."""
        return self.encode_all([texts])[0]

    def encode_all(
        self, inputs: Sequence[Sequence[str]], prompt: str = "", *, keep_end: bool | None = None
    ) -> list[Tokens]:
        """Each input is one text or a pair. `keep_end` overrides `keeps_end`."""
        pieces = iter(self.split_enough([text for texts in inputs for text in texts], prompt, keep_end=keep_end))
        encoded = []
        for texts in inputs:
            parts = [next(pieces) for _ in texts]
            if len(parts) == 2 and self.room(2) % 2 and min(map(len, parts)) > self.max_length:
                parts = self.split(texts, prompt)  # the longer of the two gets the odd token
            encoded.append(self.assemble(*parts, keep_end=keep_end))
        return encoded

    def split_enough(self, texts: Sequence[str], prompt: str = "", *, keep_end: bool | None = None) -> list[Pieces]:
        """As `split`, but of a long text only somewhat more than the model reads."""
        from_end = self.keeps_end if keep_end is None else keep_end
        size = self.max_length * _CHARACTERS_A_TOKEN + _MARGIN
        if from_end:
            short = iter(self.split([text for text in texts if len(text) <= size], prompt))
            return [next(short) if len(text) <= size else self._end(text, prompt, size) for text in texts]
        starts = self.split([text[:size] for text in texts], prompt)
        return [self._start(text, prompt, size, pieces) for text, pieces in zip(texts, starts, strict=True)]

    def _start(self, text: str, prompt: str, size: int, pieces: Pieces) -> Pieces:
        """`pieces` are those of its first `size` characters."""
        while size < len(text):
            if len(pieces) > self.max_length and pieces.offsets[self.max_length][1] < size - _MARGIN:
                break
            size *= 4
            (pieces,) = self.split([text[:size]], prompt)
        return pieces

    def _end(self, text: str, prompt: str, size: int) -> Pieces:
        while size < len(text):
            (pieces,) = self.split([text[-size:]])
            if len(pieces) > self.max_length and pieces.offsets[-self.max_length - 1][0] > _MARGIN:
                return pieces.moved(len(prompt) + len(text) - size)
            size *= 4
        return self.split([text], prompt)[0]

    def split(self, texts: Sequence[str], prompt: str = "") -> list[Pieces]:
        """Each text whole, after the prompt. To read one in windows, slice its pieces and `assemble` each slice."""
        if self.normalizer is None:
            return self._split([prompt + text for text in texts])
        plain = [self.normalizer.normalize(text, self._is_unknown).after(prompt) for text in texts]
        found = zip(plain, self._split([each.text for each in plain]), strict=True)
        return [Pieces(pieces.ids, each.in_original(pieces.offsets), each.left_out) for each, pieces in found]

    def _is_unknown(self, text: str) -> bool:
        return self.unknown_id in self._backend.encode(text, add_special_tokens=False).ids

    def _split(self, texts: Sequence[str]) -> list[Pieces]:
        encodings = self._backend.encode_batch(texts, add_special_tokens=False)
        return [self._without_controls(Pieces(each.ids, each.offsets)) for each in encodings]

    def room(self, texts: int = 1) -> int:
        """How many tokens of text fit beside the special tokens of one text, or of a pair."""
        return self.max_length - sum(slot.source is None for slot in self._layouts[texts])

    def assemble(self, *parts: Pieces, keep_end: bool | None = None) -> Tokens:
        """Lay out one text or a pair as the model expects, cutting the longer first."""
        keep_end = self.keeps_end if keep_end is None else keep_end
        lengths = [len(part) for part in parts]
        kept = _fit(lengths, self.room(len(parts)))
        cut = [part.cut(length, keep_end=keep_end) for part, length in zip(parts, kept, strict=True)]
        tokens = Tokens([], [], [], [], truncated=kept != lengths)
        for slot in self._layouts[len(parts)]:
            piece = Pieces([slot.id], [(0, 0)]) if slot.source is None else cut[slot.source]
            if slot.source is not None and (piece.left_out or self.unknown_id in piece.ids):
                read = (place for place, each in zip(piece.offsets, piece.ids, strict=True) if each == self.unknown_id)
                tokens.unknown.extend((slot.source, *place) for place in (*read, *piece.left_out))
            tokens.ids.extend(piece.ids)
            tokens.offsets.extend(piece.offsets)
            tokens.segments.extend([slot.segment] * len(piece))
            tokens.sources.extend([slot.source] * len(piece))
        return tokens

    def _layout_of(self, *texts: str) -> list[_Slot]:
        sample = self._backend.encode(*texts)
        slots: list[_Slot] = []
        for slot in map(_Slot, sample.ids, sample.type_ids, sample.sequence_ids):
            if slot.source is None or not slots or slots[-1].source != slot.source:
                slots.append(slot)
        return slots

    def _without_controls(self, pieces: Pieces) -> Pieces:
        """A sentencepiece vocabulary holds ``</s>`` as a piece like any other; spell it out instead."""
        if self._control_ids.isdisjoint(pieces.ids):
            return pieces
        spelled = Pieces([], [])
        for number, (start, end) in zip(pieces.ids, pieces.offsets, strict=True):
            if number not in self._control_ids:
                spelled.ids.append(number)
                spelled.offsets.append((start, end))
                continue
            for position, character in enumerate(self._backend.id_to_token(number), start):
                for token in self._backend.model.tokenize(character):
                    spelled.ids.append(token.id)
                    spelled.offsets.append((min(position, end - 1), min(position + 1, end)))
        return spelled


def _fit(lengths: list[int], room: int) -> list[int]:
    """The lengths to keep: the same as transformers' ``longest_first``."""
    if sum(lengths) <= room:
        return lengths
    if len(lengths) == 1:
        return [room]
    shorter = min(*lengths, room // 2)
    return [room - shorter, shorter] if lengths[0] > lengths[1] else [shorter, room - shorter]
