"""Labelled files that a round must pass before it is promoted."""
