"""What the commands that hold a round to limits share."""

from argparse import ArgumentParser

PAST_A_LIMIT = 3
"""Apart from 1, an error, and 2, a wrong command line."""


def add_all_rows(parser: ArgumentParser) -> None:
    parser.add_argument("--all-rows", action="store_true", help="show every row that fails a gate, and every limit")
