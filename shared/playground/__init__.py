"""A page for trying to fool a running server's models, and for seeing why they decided."""
