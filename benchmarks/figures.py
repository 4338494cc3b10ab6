"""Generate docs/measurements.md from the recorded results."""

import ast
import json
from dataclasses import asdict
from pathlib import Path
from statistics import geometric_mean

from benchmarks import report
from benchmarks.harness import Result

PACKAGE_DIRECTORY = Path(__file__).parent
RESULTS_PATH = PACKAGE_DIRECTORY / "results.jsonl"
PAGE_PATH = PACKAGE_DIRECTORY.parent / "docs" / "measurements.md"
SUITE_TITLES = {
    "linear": "Linear prediction",
    "batches": "Containers and threads",
    "serving": "Serving",
    "text": "Text",
    "tagging": "Tagging",
    "postprocessing": "Score postprocessing",
    "kernels": "Functions on precomputed scores",
    "compiled": "Compiled scikit-learn models",
    "trees": "Trees",
    "base_estimators": "Other base estimators",
    "labels": "Binarizers",
    "training": "Training linear models",
    "svm_training": "Training kernel SVMs",
}
INTRODUCTION = """# Measurements

This page lists every benchmark case. `python -m benchmarks.figures` generates it.
[Performance](performance.md) describes the method and the machines. Each ratio is that
implementation's time divided by ovx's, so ovx is slower where it is below 1x. The
summary gives geometric means.
"""

# Results by (suite, group, machine).
ResultTables = dict[tuple[str, str, str], list[Result]]


def load_results() -> ResultTables:
    tables: ResultTables = {}
    for entry in map(json.loads, RESULTS_PATH.read_text().splitlines()):
        key = entry.pop("suite"), entry["group"], entry.pop("machine")
        tables.setdefault(key, []).append(Result(**entry))
    return tables


def record_results(suite: str, machine: str, results: list[Result]) -> None:
    """Replace the results of the same cases on `machine`, and regenerate the page."""
    tables = load_results()
    for result in results:
        key = suite, result.group, machine
        results_by_name = {recorded.name: recorded for recorded in tables.get(key, [])}
        results_by_name[result.name] = result
        tables[key] = list(results_by_name.values())
    RESULTS_PATH.write_text(
        "".join(
            json.dumps({"suite": key[0], "machine": key[2]} | asdict(result)) + "\n"
            for key, table in tables.items()
            for result in table
        )
    )
    PAGE_PATH.write_text(render_page(tables), "utf-8")


def render_page(tables: ResultTables) -> str:
    summary = [
        "| group | machine | vs. fastest baseline | worst case | vs. scikit-learn |",
        "|---|---|---|---|---|",
    ]
    sections = []
    for suite, title in SUITE_TITLES.items():
        # Parse the docstring, since importing the suite would require its baselines.
        source = (PACKAGE_DIRECTORY / "suites" / f"{suite}.py").read_text("utf-8")
        sections.append(f"## {title}\n\n{ast.get_docstring(ast.parse(source))}")
        for (table_suite, group, machine), results in tables.items():
            if table_suite == suite:
                summary.append(f"| {group} | {machine} | {_format_summary(results)} |")
                table = report.format_table(results)
                sections.append(f"### {group} ({machine})\n\n{table}")
    parts = INTRODUCTION + "\n## Summary", "\n".join(summary), *sections
    return "\n\n".join(parts) + "\n"


def _format_summary(results: list[Result]) -> str:
    speedups = [result.compute_speedup() for result in results]
    sklearn_speedups = [
        result.compute_speedup(implementation)
        for result in results
        for implementation in result.seconds
        if implementation in ("scikit-learn", "scikit-learn one-vs-rest")
    ]
    values = (
        geometric_mean(speedups),
        min(speedups),
        sklearn_speedups and geometric_mean(sklearn_speedups),
    )
    return " | ".join(
        f"{report.format_number(value)}x" if value else "" for value in values
    )


if __name__ == "__main__":
    PAGE_PATH.write_text(render_page(load_results()), "utf-8")
