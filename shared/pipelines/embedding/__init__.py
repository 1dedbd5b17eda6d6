"""Sentence embeddings, from a sentence-transformers stack or a plain encoder."""

from .encoder import SentenceEncoder
from .pipeline import Embedding

__all__ = ["PIPELINE", "Embedding", "SentenceEncoder"]

PIPELINE = Embedding
