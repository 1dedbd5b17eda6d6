"""Giving a round's labels other names, in every setting that names one."""

from collections.abc import Callable, Mapping
from typing import Any

from ..errors import ConfigError
from ..pipelines import mode_named
from ..pipelines.sequence_classification.calibration import KEY
from ..pipelines.sequence_classification.labels import are_unnamed, harmless_by_name, renamed
from ..schema import keys_of
from ..terminal import printable


def with_names(values: dict[str, Any], wanted: Mapping[str, str], own: list[str]) -> dict[str, Any]:
    """The settings after ``--rename``. A label is given by the round's name for it, or by the checkpoint's in `own`."""
    now = renamed(own, values.get("rename") or {})
    if are_unnamed(now) and len(values.get("labels") or ()) == len(own):
        now = list(values["labels"])  # they took their names from their places
    by_own_name = {name.casefold(): name for name in own} | dict(zip(map(str.casefold, now), own, strict=True))
    rename = dict(zip(own, now, strict=True))
    for old, new in wanted.items():
        if old.casefold() not in by_own_name:
            raise ConfigError(printable(f"--rename names {old!r}, and the labels are {', '.join(now)}"))
        rename[by_own_name[old.casefold()]] = new
    after = renamed(own, rename)
    changes = dict(zip(map(str.casefold, now), after, strict=True))
    if "harmless_labels" in keys_of(mode_named(values["mode"]).pipeline.settings_type):
        values = _with_same_harmless(values, now, after)
    values = _everywhere(values, lambda name: changes.get(name.casefold(), name))
    kept = {old: new for old, new in rename.items() if old != new}
    return {key: value for key, value in values.items() if key != "rename"} | ({"rename": kept} if kept else {})


def _with_same_harmless(values: dict[str, Any], before: list[str], after: list[str]) -> dict[str, Any]:
    """Where only their names said which labels flag a text, other names must not flag others."""
    harmless = harmless_by_name(before)
    kept = [new for old, new in zip(before, after, strict=True) if old in harmless]
    if values.get("harmless_labels") is None and harmless and kept != harmless_by_name(after):
        return values | {"harmless_labels": harmless}
    return values


def _everywhere(values: dict[str, Any], new_name: Callable[[str], str]) -> dict[str, Any]:
    def in_keys(named: Mapping[str, Any]) -> dict[str, Any]:
        return {new_name(name): value for name, value in named.items()}

    def in_values(named: Mapping[str, str]) -> dict[str, str]:
        return {key: new_name(name) for key, name in named.items()}

    def in_list(names: list[str]) -> list[str]:
        return list(map(new_name, names))

    def in_promises(promises: list[dict[str, Any]]) -> list[dict[str, Any]]:
        return [_changed(each, label=new_name) for each in promises]

    def in_calibration(fitted: dict[str, Any]) -> dict[str, Any]:
        settings = {"settings": lambda shaping: _changed(shaping, window_label=new_name)}
        return _changed(fitted, lines=in_keys, thresholds=in_keys, promises=in_promises, **settings)

    lists = dict.fromkeys(("labels", "harmless_labels", "ignore_labels"), in_list)
    values = _changed(values, thresholds=in_keys, window_label=new_name, attributes=in_values, **lists)
    return _changed(values, **{KEY: in_calibration})


def _changed(values: dict[str, Any], **changes: Callable[[Any], Any]) -> dict[str, Any]:
    return values | {key: change(values[key]) for key, change in changes.items() if values.get(key)}
