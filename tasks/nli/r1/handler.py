from shared import RoundHandler


class Handler(RoundHandler):
    """Whether a hypothesis follows from its context."""
