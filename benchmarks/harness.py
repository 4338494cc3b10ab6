"""Check that the implementations of a case agree, and time them in alternation."""

import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from benchmarks.comparison import is_equal

OVX_NAME = "ovx"
_BURST_SECONDS = 0.02
_IDLE_PROBE_SECONDS = 0.005


@dataclass
class Case:
    """One workload, with ovx's implementation, its baselines and its references."""

    group: str  # the cases of a group share a target and a geometric mean
    name: str
    ovx_call: Callable[[], Any]
    # The speedup is relative to the fastest baseline. References are only reported.
    baselines: dict[str, Callable[[], Any]]
    references: dict[str, Callable[[], Any]] = field(default_factory=dict)
    comparator: Callable[[Any, Any], bool] = is_equal  # takes ovx's output first
    bound_seconds: float | None = None  # the hardware bound, or a target time


@dataclass
class Result:
    """The minimum time of each implementation of a case, in seconds."""

    group: str
    name: str
    seconds: dict[str, float]
    fastest_baseline: str
    bound_seconds: float | None

    def compute_speedup(self, implementation: str | None = None) -> float:
        """Return ovx's speedup over `implementation`, or over the fastest baseline."""
        seconds = self.seconds[implementation or self.fastest_baseline]
        return seconds / self.seconds[OVX_NAME]


def wait_until_idle() -> None:
    """Wait until the threads of the previous implementation stop spinning."""
    for _ in range(200):
        cpu_start = time.process_time()
        time.sleep(_IDLE_PROBE_SECONDS)
        if time.process_time() - cpu_start < _IDLE_PROBE_SECONDS / 5:
            return


def _time_call(call: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    output = call()
    return time.perf_counter() - start, output


def measure_case(case: Case, n_rounds: int = 3, time_limit: float = 1.0) -> Result:
    """Compare the outputs, then keep each implementation's minimum over `n_rounds`.

    An implementation whose call exceeds `time_limit` seconds is timed only once.
    """
    implementations = {OVX_NAME: case.ovx_call, **case.baselines, **case.references}
    min_seconds = {}
    for name, call in implementations.items():
        wait_until_idle()
        min_seconds[name], output = _time_call(call)
        if name == OVX_NAME:
            ovx_output = output
        elif not case.comparator(ovx_output, output):
            raise AssertionError(
                f"{case.group}, {case.name}: the output of {name!r} differs from ovx's"
            )
    del ovx_output, output
    for _ in range(n_rounds):
        for name, call in implementations.items():
            if min_seconds[name] > time_limit:
                continue
            wait_until_idle()
            deadline = time.perf_counter() + _BURST_SECONDS
            while time.perf_counter() < deadline:
                min_seconds[name] = min(min_seconds[name], _time_call(call)[0])
    fastest_baseline = min(case.baselines, key=min_seconds.__getitem__)
    return Result(
        case.group, case.name, min_seconds, fastest_baseline, case.bound_seconds
    )
