from shared import RoundHandler


class Handler(RoundHandler):
    """The people, places and organisations that a text names."""
