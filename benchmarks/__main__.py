"""The benchmark's command line."""

import argparse
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from . import chart, names, report
from .data import Example, generate_examples, read_examples
from .errors import BenchmarkError
from .processes import WORK, say
from .results import Results


def main(arguments: Sequence[str] | None = None) -> int:
    """Exit with 1 if something could not be measured. A missed target is a result, not a failure."""
    options = _parser().parse_args(arguments)
    results = Results(quick=options.quick)
    try:
        suites, contenders = select(options.only)
        data = {
            "classification": _examples(options.data, generated=800, mean_words=20),
            "embeddings": _examples(options.embedding_data, generated=2000, mean_words=12),
        }
        options.out.mkdir(parents=True, exist_ok=True)
        # Imported late: torch takes seconds to load, and a mistyped option should not wait for it.
        from .plan import measure

        measure(results, data, suites, contenders, rebuild=not options.keep_archives)
    except (BenchmarkError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        results.problems.append("The run was interrupted, so these results are partial.")
    _write(results, options.out)
    return 1 if results.problems else 0


def select(only: Sequence[str]) -> tuple[list[str], list[str]]:
    """Split `--only` into suites and contenders. Naming none of a kind means the usual ones."""
    words = [word for argument in only for word in argument.split(",") if word]
    for word in words:
        if word not in names.SUITES + names.ALL:
            raise BenchmarkError(f"--only does not know {word!r}. {_choices()}")
    suites = [name for name in names.SUITES if name in words]
    contenders = [name for name in names.ALL if name in words]
    return suites or list(names.SUITES), contenders or list(names.DEFAULT)


def _choices() -> str:
    return f"Suites: {', '.join(names.SUITES)}. Contenders: {', '.join(names.ALL)}."


def _examples(path: Path | None, *, generated: int, mean_words: int) -> tuple[str, list[Example]]:
    if path is None:
        return "generated sentences", generate_examples(generated, mean_words)
    return path.name, read_examples(path)


def _write(results: Results, folder: Path) -> None:
    markdown = report.to_markdown(results)
    print(markdown, end="")
    (folder / "report.md").write_text(markdown, encoding="utf-8")
    (folder / "results.json").write_text(report.to_json(results), encoding="utf-8")
    (folder / "chart.svg").unlink(missing_ok=True)
    if chart.has_chart(results):
        chart.draw(results, folder / "chart.svg")
    say(f"results are in {folder}")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks",
        description="Measure roundserve against other servers and libraries on this machine (Linux only).",
        epilog=f"{_choices()} {names.FASTAPI} runs only when named.",
    )
    add = parser.add_argument
    add("--data", type=Path, metavar="FILE", help="JSON Lines to classify: text, and optionally label")
    add("--embedding-data", type=Path, metavar="FILE", help="JSON Lines to embed: text, or sentence1 and 2")
    add("--only", nargs="+", action="extend", default=[], metavar="NAME", help="suites and contenders to run")
    add("--quick", action="store_true", help="a smoke test with few requests; do not quote its figures")
    add("--keep-archives", action="store_true", help="serve the archives last built, even if the code changed")
    add("--out", type=Path, default=WORK / "out", metavar="DIR", help="where the report, JSON and chart go")
    return parser


if __name__ == "__main__":
    # As on Ctrl-C, the servers are stopped and what was measured so far is written.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.exit(main())
