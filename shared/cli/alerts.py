"""Print Prometheus alert rules for drift in labels and scores, and for dropped traffic.

They fit every backend. Name the file under rule_files in prometheus.yml, and edit its thresholds there.

Example:
  roundserve alerts > roundserve.rules.yml
"""

from argparse import ArgumentParser, Namespace

from ..project.project import PACKAGE


def add_arguments(parser: ArgumentParser) -> None:
    """It takes none."""


def run(arguments: Namespace) -> None:
    print((PACKAGE / "server" / "alerts.yml").read_text(), end="")
