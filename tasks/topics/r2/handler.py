from shared import RoundHandler


class Handler(RoundHandler):
    """Which of the request's labels a text is about."""
