"""Keeping a server's traffic in the store of examples, and what a shadow needs on any host."""
