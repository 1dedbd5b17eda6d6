"""A new round's labels: those that its clients know, under the names and in the order that were asked for."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from .. import schema
from ..archive.record import MAIN_PART, Record
from ..build.freshness import Built
from ..errors import ArchiveError, BuildError, ConfigError
from ..pipelines import mode_named
from ..pipelines.sequence_classification.labels import Labels, are_unnamed, renamed
from ..pipelines.tags import kinds_of
from ..project.project import RoundFolder
from ..terminal import say
from .renaming import with_names
from .saved_model import SavedModel


def checkpoint_labels(round: RoundFolder) -> list[str]:
    """From the archive if that is up to date, which spares a download."""
    if (built := Built.find(round)) and not built.changes(round, None):
        return built.record.models[MAIN_PART].labels
    return SavedModel.find(round.config().model_name, round).labels


def carry_labels(
    values: dict[str, Any], own: list[str], last: RoundFolder | None, *, are_given: bool
) -> dict[str, Any]:
    """Keep the last round's names and their order, as far as they fit a checkpoint whose labels are `own`."""
    values, old = dict(values), values.get("labels") or _built_labels(last, values)
    names = {name.casefold() for name in _renameable(values, own)}
    # A checkpoint that was trained on the new names needs no renaming.
    values["rename"] = {name: new for name, new in values.get("rename", {}).items() if name.casefold() in names}
    if not are_given:
        values["labels"] = _labels_that_fit(old, _named(values, own))
    return {key: value for key, value in values.items() if value or key not in ("labels", "rename")}


def with_labels(
    values: dict[str, Any], own: list[str], labels: list[str] | None, rename: Mapping[str, str] | None
) -> dict[str, Any]:
    """The settings after ``--labels`` and ``--rename``."""
    if rename:
        if "rename" not in schema.keys_of(mode_named(values["mode"]).pipeline.settings_type):
            raise ConfigError(f"--rename is for a classifier's labels, and the mode {values['mode']} has none")
        given = values | ({"labels": labels} if labels else {})
        values = with_names(values, rename, _renameable(given, own))
        # Written down, so that the next checkpoint is held to these names even if this round is never built.
        labels = labels or (None if _labels_are_tags(values) else values.get("labels") or _named(values, own))
    return values | ({"labels": Labels.match(labels, _named(values, own)).names} if labels else {})


def _labels_are_tags(values: Mapping[str, Any]) -> bool:
    """Then ``rename`` is of the kinds in them, as PER is in B-PER."""
    return mode_named(values["mode"]).architecture == "ForTokenClassification"


def _renameable(values: Mapping[str, Any], own: list[str]) -> list[str]:
    return kinds_of(values.get("labels") or own) if _labels_are_tags(values) else own


def _named(values: Mapping[str, Any], own: list[str]) -> list[str]:
    """The checkpoint's labels, as the key ``labels`` must give them."""
    return own if _labels_are_tags(values) else renamed(own, values.get("rename", {}))


def _built_labels(round: RoundFolder | None, values: Mapping[str, Any]) -> list[str] | None:
    """The order that clients know, where only the old checkpoint stated it."""
    with suppress(ArchiveError, BuildError, KeyError):
        return _named(values, Record.load(round.archive).models[MAIN_PART].labels) if round else None
    return None


def _labels_that_fit(old: list[str] | None, own: list[str]) -> list[str] | None:
    unnamed = are_unnamed(own)
    try:
        Labels.match(old, own)
    except BuildError:
        say(f"The labels change from {old} to the checkpoint's {own}; tell this task's clients")
        old = None
    if unnamed and old:
        say(f"The checkpoint's labels have no names, so they are taken as {old} in that order; --labels changes that")
    elif unnamed:
        say("The checkpoint's labels have no names; list them in order under 'labels'")
    return old
