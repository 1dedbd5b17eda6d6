from shared import RoundHandler


class Handler(RoundHandler):
    """Links the names in a text to the entities of documents.jsonl."""
