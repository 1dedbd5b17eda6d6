from shared import RoundHandler


class Handler(RoundHandler):
    """Puts passages in order of how well they answer a query."""
