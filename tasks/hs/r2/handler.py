from shared import RoundHandler


class Handler(RoundHandler):
    """Hate speech detection."""
