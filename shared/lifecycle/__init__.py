"""Making a round from a checkpoint, and making it current."""
