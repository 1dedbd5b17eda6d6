"""One module per command: a docstring for its help, `add_arguments` and `run`."""
