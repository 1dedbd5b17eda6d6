"""The benchmark's command line."""

import argparse
import fnmatch
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from . import machine, names, page, report
from .data import FILES, Data
from .errors import BenchmarkError
from .processes import WORK, say
from .results import MEASURED, Results, load_all, save, update


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit with 1 if a suite gave no figure. A skipped contender or a missed target is a result, not a failure."""
    options = _parser().parse_args(arguments)
    try:
        if options.page:
            page.write()
            return 0
        return _run(options)
    except (BenchmarkError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2


def _run(options: argparse.Namespace) -> int:
    suites, contenders = select(options.only)
    if options.save:
        if contenders or options.quick or options.keep_archives:
            raise BenchmarkError("--save replaces whole tables, so it takes no contender, --quick or --keep-archives")
        load_all()
    suites = suites or list(names.TARGET_SUITES if options.targets else names.SUITES)
    contenders = contenders or list(names.TARGET_CONTENDERS if options.targets else names.ALL)
    data = _data(options.data, options.embedding_data)
    options.out.mkdir(parents=True, exist_ok=True)
    # Imported late: torch takes seconds to load, and a mistyped option should not wait for it.
    from .arena import Arena
    from .plan import measure

    results: Results = {}
    try:
        measure(Arena(data, contenders, options.quick, options.keep_archives), suites, results)
    except KeyboardInterrupt:
        say("interrupted, so only the suites that had ended are reported")
        return 130
    finally:
        _write(results, options)
    if not results:
        raise BenchmarkError("none of those contenders takes part in those suites")
    return 0 if all(findings.rows for findings in results.values()) else 1


def select(only: Sequence[str]) -> tuple[list[str], list[str]]:
    """Split `--only` into the suites and the contenders that it names."""
    named = set()
    for word in (word for argument in only for word in argument.split(",") if word):
        if not (matches := fnmatch.filter(names.SUITES + names.ALL, word)):
            raise BenchmarkError(f"--only does not know {word!r}. {_choices()}")
        named.update(matches)
    return [name for name in names.SUITES if name in named], [name for name in names.ALL if name in named]


def _choices() -> str:
    peers = ", ".join(name for name in names.ALL if name not in names.OURS)
    ours = f"roundserve-VARIANT[-fastapi|-in-process] for {', '.join(names.VARIANTS)}"
    return f"Suites: {', '.join(names.SUITES)}. Contenders: {ours}; {peers}."


def _data(path: Path | None, to_embed: Path | None) -> Data:
    """Files that were named are read now, so that a bad one costs no wait."""
    data = Data(folder=path, to_embed=to_embed) if path and path.is_dir() else Data(sentences=path, to_embed=to_embed)
    for purpose, named in (("classify", data.sentences), ("embed", data.to_embed)):
        if named:
            data.examples(purpose)
    return data


def _write(results: Results, options: argparse.Namespace) -> None:
    if not results:
        return
    markdown = report.for_terminal(results, machine.kind())
    if options.quick:
        markdown += "\n**A quick run proves that the benchmark works. It has too few requests to quote.**\n"
    print(markdown, end="")
    (options.out / "report.md").write_text(markdown, encoding="utf-8")
    save(options.out / "results.json", results)
    say(f"results are in {options.out}")
    if options.save:
        update(path := MEASURED / f"{machine.kind()}.json", results)
        page.write()
        say(f"updated {path.name}, {page.PAGE.name} and {page.CHART.name}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Measure roundserve against other servers and libraries on this machine (Linux only).",
        epilog=_choices(),
    )
    add = parser.add_argument
    add("--data", type=Path, metavar="PATH", help=f"a folder of {', '.join(FILES.values())}; or JSON Lines to classify")
    add("--embedding-data", type=Path, metavar="FILE", help="JSON Lines to embed: text, or sentence1 and 2")
    add("--only", nargs="+", action="extend", default=[], metavar="NAME", help="suites and contenders; * matches any")
    add("--targets", action="store_true", help="only the suites and contenders that the speed targets need")
    add("--quick", action="store_true", help="a smoke test with few requests; do not quote its figures")
    add("--keep-archives", action="store_true", help="serve the archives last built, even if the code changed")
    add("--save", action="store_true", help="keep these suites' results for this kind of CPU, and write the page")
    add("--page", action="store_true", help="measure nothing; write the page and its chart from the kept results")
    add("--out", type=Path, default=WORK / "out", metavar="DIR", help="where this run's report and JSON go")
    return parser


if __name__ == "__main__":
    # As on Ctrl-C, the servers are stopped and what was measured so far is written.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(main())
