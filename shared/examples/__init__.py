"""The store of signed exchanges: attempts, recorded traffic, and their reviews. It needs the extra `examples`."""
