from shared import RoundHandler


class Handler(RoundHandler):
    """The stretch of a passage that answers a question."""
