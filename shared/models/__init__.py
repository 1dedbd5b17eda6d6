"""One model of an archive: its tokenizer, its engine and its explainer. Nothing here knows of modes or requests."""
