"""A module for each command: a docstring for its help, `add_arguments` and `run`. It parses, calls and prints."""
