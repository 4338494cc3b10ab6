"""Run benchmark suites and print their speedups as Markdown tables."""

import argparse
import importlib
import json
import pkgutil
import re
import sys
import warnings
from dataclasses import asdict
from pathlib import Path

from benchmarks import figures, machine, report, suites
from benchmarks.datasets import load_datasets
from benchmarks.harness import measure_case


def build_parser(suite_names: list[str]) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument(
        "suite", nargs="*", help=f"{', '.join(suite_names)} (default: all)"
    )
    parser.add_argument("--data", type=Path, help="directory of real datasets")
    parser.add_argument(
        "--only", default="", help="run the cases whose 'group, case' match this regex"
    )
    parser.add_argument(
        "--rounds", type=int, default=3, help="timing rounds per case (default: 3)"
    )
    parser.add_argument("--json", type=Path, help="also write the results to this file")
    parser.add_argument(
        "--record",
        metavar="MACHINE",
        help="record the results in docs/measurements.md under this machine name",
    )
    parser.add_argument(
        "--chart", type=Path, help="plot the `predict` cases to this file"
    )
    return parser


def main() -> None:
    suite_names = [module.name for module in pkgutil.iter_modules(suites.__path__)]
    parser = build_parser(suite_names)
    args = parser.parse_args()
    if unknown_names := set(args.suite) - set(suite_names):
        parser.error(f"no such suite: {', '.join(sorted(unknown_names))}")
    datasets = load_datasets(args.data)
    if args.data and not datasets:
        parser.error(f"--data={args.data} contains no .npz files")

    def is_selected(group: str, name: str) -> bool:
        return bool(re.search(args.only, f"{group}, {name}"))

    warnings.simplefilter("ignore")
    print(machine.describe_environment(), end="\n\n", flush=True)
    results = []
    for suite in args.suite or suite_names:
        module = importlib.import_module(f"benchmarks.suites.{suite}")
        suite_start = len(results)
        for case in module.iter_cases(datasets, is_selected):
            results.append(measure_case(case, args.rounds))
            print(f"[{len(results)}]", report.format_line(results[-1]), file=sys.stderr)
            if args.json:
                args.json.write_text(json.dumps(list(map(asdict, results))))
        if args.record:
            figures.record_results(suite, args.record, results[suite_start:])
    print(report.format_tables(results))
    if args.chart:
        report.plot_speedups(results, args.chart)


if __name__ == "__main__":
    main()
