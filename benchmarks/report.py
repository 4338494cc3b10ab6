"""Format benchmark results as text, and plot them."""

from pathlib import Path
from statistics import geometric_mean

from benchmarks.harness import OVX_NAME, Result


def format_number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def format_line(result: Result) -> str:
    timings = ", ".join(
        f"{name} {format_number(seconds * 1e3)}"
        for name, seconds in result.seconds.items()
    )
    speedup = result.compute_speedup()
    return f"{result.group}, {result.name}: {speedup:.2f}x ({timings} ms)"


def _format_row(result: Result, implementations: list[str]) -> list[str]:
    seconds, bound_seconds = result.seconds, result.bound_seconds
    return [
        result.name,
        format_number(seconds[OVX_NAME] * 1e3),
        *(
            f"{format_number(result.compute_speedup(name))}x" if name in seconds else ""
            for name in implementations
        ),
        f"**{format_number(result.compute_speedup())}x**",
        f"{seconds[OVX_NAME] / bound_seconds:.2f}" if bound_seconds else "",
    ]


def format_table(results: list[Result]) -> str:
    names = dict.fromkeys(name for result in results for name in result.seconds)
    implementations = [name for name in names if name != OVX_NAME]
    header = ["case", "ovx, ms", *implementations, "fastest baseline", "time / bound"]
    rows = [header, ["---"] * len(header)]
    rows += (_format_row(result, implementations) for result in results)
    if not any(result.bound_seconds for result in results):
        rows = [row[:-1] for row in rows]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def format_tables(results: list[Result]) -> str:
    """Return one table per group, with ovx's speedup over each implementation."""
    sections = []
    for group in dict.fromkeys(result.group for result in results):
        group_results = [result for result in results if result.group == group]
        speedups = [result.compute_speedup() for result in group_results]
        sections.append(
            f"### {group}\n\nSpeedup over the fastest baseline: geometric mean "
            f"{format_number(geometric_mean(speedups))}x, "
            f"worst {format_number(min(speedups))}x.\n\n{format_table(group_results)}"
        )
    return "\n\n".join(sections)


def plot_speedups(results: list[Result], path: Path) -> None:
    """Save a plot to `path` of the cases in `results` that include scikit-learn."""
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    results = [result for result in results if "scikit-learn" in result.seconds]
    groups = list(dict.fromkeys(result.group for result in results))
    group_indices = [groups.index(result.group) for result in results]
    figure = Figure(figsize=(8, 1.2 + 0.4 * len(groups)), layout="constrained")
    axes = figure.subplots()
    for label, implementation, offset in (
        ("vs. fastest baseline", None, -0.13),
        ("vs. scikit-learn", "scikit-learn", 0.13),
    ):
        speedups = [result.compute_speedup(implementation) for result in results]
        positions = [index + offset for index in group_indices]
        axes.scatter(speedups, positions, s=18, alpha=0.7, label=label)
    axes.axvline(1, color="black", linewidth=1)
    axes.set(xscale="log", xlabel="speedup of ovx (one point per case)")
    axes.xaxis.set_major_formatter("{x:,.0f}x")
    axes.set_yticks(range(len(groups)), groups)
    axes.invert_yaxis()
    figure.legend(loc="outside upper right", ncols=2, frameon=False)
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "ovx"}):
        figure.savefig(path, metadata={"Date": None})
