"""Word attributions. Only `explainer`, `layers` and `primitives` load torch, so a worker may import the others."""
