from shared import RoundHandler


class Handler(RoundHandler):
    """Sentiment of one text."""
