"""Word attributions by integrated gradients.

`attribution`, `quadrature` and `words` load no torch, so a worker that only predicts can import them.
"""
