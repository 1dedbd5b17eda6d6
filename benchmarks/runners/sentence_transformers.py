"""sentence-transformers, with its defaults."""

import sys

from sentence_transformers import SentenceTransformer

from . import answer_calls

if __name__ == "__main__":
    model = SentenceTransformer(sys.argv[1], device="cpu")
    answer_calls(lambda texts: model.encode(texts, show_progress_bar=False))
