"""Word attributions. `quadrature` and `words` load no torch, so a worker that only predicts can import them."""
