"""The alert rules that are shipped, in Prometheus's own tool."""

import os
import shutil
import subprocess

import pytest
import yaml

HOURS = 6
CHANGE = 4
"""The hour at which traffic changes."""


def series(name, before, after, round="r1", **labels):
    """A counter that rises by `before` every five minutes, and later by `after`. It appears with its first count."""
    steps = [before] * (12 * CHANGE) + [after] * (12 * (HOURS - CHANGE))
    values = [sum(steps[: at + 1]) or "_" for at in range(len(steps))]
    pairs = ",".join(f'{key}="{value}"' for key, value in {"task": "s", "round": round, **labels}.items())
    return {"series": f"roundserve_{name}_total{{{pairs}}}", "values": " ".join(map(str, values))}


def labels(*counts, **more):
    return [series("labels", *each, label=name, **more) for name, each in zip("abc", counts, strict=False)]


def scores(*counts):
    return [series("scores", *each, bin=name) for name, each in zip(("0.99 to 1", "0.5 to 0.6"), counts, strict=True)]


CASES = {
    "twice the traffic in the same mix": ([*labels((90, 180), (10, 20)), *scores((90, 180), (10, 20))], []),
    "the mix turns": (labels((90, 40), (10, 60)), ["RoundserveLabelDrift"]),
    "a label appears": (labels((100, 60), (0, 40)), ["RoundserveLabelDrift"]),
    "too little traffic to tell": (labels((9, 1), (1, 9)), []),
    "a promotion": ([*labels((90, 0), (10, 0)), *labels((0, 10), (0, 90), round="r2")], []),
    "the round grows unsure": ([*labels((90, 90), (10, 10)), *scores((95, 40), (5, 60))], ["RoundserveScoreDrift"]),
    "more texts pass": ([*labels((100, 100)), series("passed_labels", 2, 40, label="a")], ["RoundservePassRateDrift"]),
    "drops go on": ([series("recording_dropped", 1, 1, reason="database")], ["RoundserveRecordingDrops"]),
    "drops have ceased": ([series("recording_dropped", 1, 0, reason="database")], []),
    "one first drop": (
        [series("recording_dropped", 0, 0, reason="queue_full") | {"values": "_x60 1x12"}],
        ["RoundserveRecordingDrops"],
    ),
    "a shadow keeps up": ([series("shadow_requests", 90, 90), series("shadow_dropped", 5, 5)], []),
    "a shadow is stuck": ([series("shadow_dropped", 0, 50, reason="behind")], ["RoundserveShadowBehind"]),
}


def test_the_printed_rules_fire_on_drift_and_drops_and_on_nothing_else(run, project, tmp_path):
    if not shutil.which("promtool"):
        assert not os.environ.get("CI"), "promtool is not installed"
        pytest.skip("promtool is not installed")
    (tmp_path / "rules.yml").write_text(run(project, "alerts"))
    query = 'count by (alertname, task, round) (ALERTS{alertstate="firing"})'
    tests = []
    for name, (given, firing) in CASES.items():
        found = [{"labels": f'{{alertname="{each}", task="s", round="r1"}}', "value": 1} for each in firing]
        checks = [{"expr": query, "eval_time": "5h10m", "exp_samples": found}]
        tests.append({"name": name, "interval": "5m", "input_series": given, "promql_expr_test": checks})
    content = {"rule_files": ["rules.yml"], "evaluation_interval": "5m", "tests": tests}
    (tmp_path / "tests.yml").write_text(yaml.safe_dump(content))
    for words in (["check", "rules", "rules.yml"], ["test", "rules", "tests.yml"]):
        done = subprocess.run(["promtool", *words], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
