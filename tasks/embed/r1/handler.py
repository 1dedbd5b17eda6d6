from shared import RoundHandler


class Handler(RoundHandler):
    """Sentence embeddings."""
