"""Tiny checkpoints, scratch projects and real servers for the tests."""
