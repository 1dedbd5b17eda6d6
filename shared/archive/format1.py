"""The interface of an archive of format 1, which does not record its own. The code that it describes never changes."""

import json
from pathlib import Path
from typing import Any


def interface_of(record: dict[str, Any], settings: dict[str, Any]) -> dict[str, Any]:
    rows = map(json.loads, Path(__file__).with_suffix(".jsonl").read_bytes().splitlines())
    interface: dict[str, Any] = dict(rows)[record["mode"]]
    interface["explains"] &= "model.safetensors" in record["files"]
    interface["insight_methods"] = ["integrated_gradients"] * interface["explains"]
    interface["signature"] = settings.get("signature", "hmac-sha256")
    if interface["takes_inputs"]:  # the classifiers
        spec = record["models"]["."]
        is_independent = spec["multi_label"] or len(spec["labels"]) == 1
        usual = "none" if spec["regression"] else "sigmoid" if is_independent else "softmax"
        interface["labels"] = settings.get("labels") or spec["labels"]
        interface["function"] = function = settings.get("function_to_apply") or usual
        interface["decides_each_label"] = function == "sigmoid" or bool(settings.get("thresholds") and is_independent)
    return interface
