"""What must hold of traffic on every host that has it."""

import re
from bisect import bisect_left
from collections import Counter

import yaml
from prometheus_client.parser import text_string_to_metric_families

from shared.client import call
from shared.project.project import PACKAGE

ALERTS = PACKAGE / "server" / "alerts.yml"


def samples_of(server):
    text = call("GET", f"{server.address.metrics_url}/metrics", None, None, 60)[1].decode()
    return [each for family in text_string_to_metric_families(text) for each in family.samples]


def by(server, name, label, **labels):
    found = (each for each in samples_of(server) if each.name == name and labels.items() <= each.labels.items())
    return Counter({each.labels[label]: each.value for each in found})


def bins_of(scores):
    """As docs/monitoring.md has them, for the winner of two labels."""
    edges = [0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1]
    return Counter(f"{edges[at - 1]} to {edges[at]}" for at in (bisect_left(edges, score) for score in scores))


def unknown_to(server):
    """The metrics that the alert rules read, and of which the server has no sample with a task and a round."""
    rules = [rule for group in yaml.safe_load(ALERTS.read_text())["groups"] for rule in group["rules"]]
    names = {name for rule in rules for name in re.findall(r"roundserve_\w+", rule["expr"])}
    return names - {each.name for each in samples_of(server) if {"task", "round"} <= each.labels.keys()}
