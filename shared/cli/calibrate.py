"""Make a classifier's next round, whose probabilities mean what they say.

It reads a labelled file that the model was not trained on, and keeps the round's weights, so it builds nothing.
The promises that you ask for hold together on new data with 95% confidence, if that data is like the file.
If the file cannot keep them, it says why and makes no round.

Examples:
  roundserve calibrate sentiment/r1 reviews.csv --report calibration.html
  roundserve calibrate hs/r4 comments.csv --min-precision hate=0.9 --coverage 0.95
"""

import json
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from functools import partial
from pathlib import Path

from ..archive.record import MAIN_PART, Record
from ..build.derive import derivable
from ..build.fitted import origin_of_scores
from ..config import CONFIG_FILE
from ..evaluate.calibrate.calibrating import calibrate
from ..evaluate.calibrate.findings import Findings
from ..evaluate.calibrate.promises import Wish
from ..evaluate.calibrate.rounds import prove, require_classifier, require_probabilities
from ..evaluate.calibrate.sample import FOR_LOGITS, open_exact, require_classes, score_file
from ..evaluate.compare.floors import Floor, Measure
from ..evaluate.inputs import scorer_for
from ..evaluate.labels import Misfit, with_own_labels
from ..files import read_json_object, write_atomically
from ..lifecycle.derived_round import derive_round
from ..project.project import Project
from ..terminal import say
from ._shares import share_in, split_label
from ._tables import add_label_map, add_table, check_outputs, label_map_of, open_rounds, opened_table


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("round", metavar="TASK[/rN]")
    add_table(parser)
    add_label_map(parser)
    parser.add_argument("--report", type=Path, metavar="FILE", help="write a self-contained HTML report")
    parser.add_argument("--json", action="store_true", help="print the findings as JSON")
    promises = parser.add_argument_group("promises, each as 0.95 or 95%")
    promises.add_argument(
        "--min-precision",
        type=partial(_for_label, "precision"),
        action="append",
        default=[],
        metavar="LABEL=P",
        help="the share of texts given the label that truly have it; repeat for more labels",
    )
    promises.add_argument(
        "--min-recall",
        type=partial(_for_label, "recall"),
        action="append",
        default=[],
        metavar="LABEL=R",
        help="the share of texts that truly have the label and are given it; repeat for more labels",
    )
    promises.add_argument(
        "--coverage", type=_share, metavar="C", help="add label_set to each reply, with the truth in it this often"
    )


def run(arguments: Namespace) -> None:
    base = Project.find().round(arguments.round)
    require_classifier(base)
    check_outputs(arguments.file, arguments.report)
    with opened_table(arguments, [base.name]) as (table, columns):
        try:
            (service,), scorer = open_rounds([base.name], table, columns, FOR_LOGITS, label_map_of(arguments))
        except Misfit:
            require_probabilities(base.name, Record.load(base.archive).interface)  # which no map would mend
            raise
        built, record = derivable(base), service.record
        require_probabilities(base.name, record.interface)
        require_classes(scorer, table)
        floors = with_own_labels([*arguments.min_precision, *arguments.min_recall], scorer, record.mode)
        wishes = [Wish(each.measure, each.least, each.label) for each in floors]
        wishes += [Wish("coverage", arguments.coverage)] if arguments.coverage else []
        if record.models[MAIN_PART].margin:
            service = open_exact(base.archive)
        file = score_file(service, scorer, table)
        as_served = scorer_for(record, table, columns, label_map=scorer.label_map.pairs)
    del service  # its memory and its scratch space
    for message in file.warnings:
        say(message)
    settings = read_json_object(base.directory / CONFIG_FILE)
    origin = origin_of_scores(base.config(), built.lock.inputs.get(settings["model_name"]), record.models[MAIN_PART])
    calibrated = calibrate(file.sample, wishes, settings, origin)
    findings = Findings(calibrated, base.name, settings, Path(table.name).name)
    round, advice = derive_round(base, built, calibrated.settings, lambda new: prove(new, as_served, file, calibrated))
    print(json.dumps(findings.as_json() | {"written": round.name}, indent=2) if arguments.json else findings.as_text())
    for message in findings.warnings():
        say(message)
    (say if arguments.json else print)(f"Made {round.name} in {round.directory}, with its archive and lock\n{advice}")
    if arguments.report:
        from ..evaluate.calibrate.report import render  # matplotlib takes half a second to load

        write_atomically(arguments.report, render(findings, round.name, [*file.warnings, *findings.warnings()]))
        say(f"Wrote {arguments.report}")


def _for_label(measure: Measure, text: str) -> Floor:
    label, share = split_label(text)
    if not label:
        raise ArgumentTypeError(f"{text!r} names no label; write it as positive=0.95")
    return Floor(measure, label, _share(share))


def _share(text: str) -> float:
    if not 0 < (share := share_in(text)) < 1:  # no file can show that something is always so
        raise ArgumentTypeError(f"give a share above 0 and below 1, as 0.95 or 95%, not {text!r}")
    return share
