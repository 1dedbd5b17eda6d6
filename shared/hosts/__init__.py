"""Thin adapters between a runtime and `Service`."""
