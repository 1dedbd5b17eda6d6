"""A gate's limit on how many answers a rewrite may change."""

from collections.abc import Iterator

from ...archive.protocol import RoundService
from ...pipelines.metrics import counted
from ...pipelines.scorer import Verdict
from ..probe.probing import Probing
from ..probe.rewrites import rewrites_named
from .checks import Check
from .suite import Case, Suite

_KEY = "max_changed"


def probe_checks(suite: Suite, service: RoundService) -> Iterator[Check]:
    if (most := suite.gate.max_changed) is None:
        return
    probing = Probing(service, suite.scorer, rewrites_named(suite.gate.rewrites), examples=None)
    probing.run(suite.table)
    if probing.failed:
        words = f"{counted(probing.failed, 'row')} cannot be probed, first {probing.first_failure}"
        yield Check(key="file", value=probing.failed, limit=0, passed=False, words=words, cases=[])
    if not any(each.rows for each in probing.effects):
        yield Check(key=_KEY, value=0, limit=most, passed=False, words=probing.breaches(most)[-1], cases=[])
    for effect in (each for each in probing.effects if each.rows):
        cases = [
            Case(each.line, (effect.rewrite,), [each.rewritten], each.after, Verdict((), each.before), None, None)
            for each in effect.examples
        ]
        passed, words = effect.is_within(most), effect.in_words(most)
        yield Check(
            key=_KEY, kind=effect.rewrite, value=effect.share or 0, limit=most, passed=passed, words=words, cases=cases
        )
