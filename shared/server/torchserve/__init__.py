"""TorchServe as a backend: starting it, and giving it rounds."""
