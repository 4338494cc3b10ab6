"""Plan execution: multithreaded, or through a cached context for small batches."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from ovx._core import TILE_ROWS
from ovx._inputs.batch import InputBatch, KernelInput
from ovx._kernels.dispatch import FLOAT32
from ovx._runtime.plan import ChunkFetcher, ExecutionPlan, PlanNode
from ovx._utils import thread_pool

# The implementation of one request: a plan, or a Python function of the batch.
Executable = ExecutionPlan | Callable[[InputBatch], Any]

_SCRATCH_BYTES = 32 << 20  # total limit across the threads of one call
_CACHED_SCRATCH_BYTES = 4 << 20  # limit for a context that is reused between calls
# Reacquiring the GIL can block, so a call shorter than this does not release it.
_MIN_NOGIL_SECONDS = 5e-6


def execute(executable: Executable, batch: InputBatch) -> Any:
    """Return the result of `executable` for all rows of `batch`."""
    if not isinstance(executable, ExecutionPlan):
        return executable(batch)
    run = _run_serial if executable.requires_python else _run_parallel
    result = run(executable, batch)
    return executable.postprocess(result) if executable.postprocess else result


def _run_parallel(plan: ExecutionPlan, batch: InputBatch) -> Any:
    assert batch.numeric
    idle_contexts = [ExecutionContext(plan)]
    result = idle_contexts[0].allocate_output(batch.n_rows)

    def run_chunks(chunks: Iterator[tuple[int, int]], n_threads: int) -> None:
        try:
            context = idle_contexts.pop()
        except IndexError:
            context = ExecutionContext(plan)
        context.allocate_scratch(batch.n_rows, _SCRATCH_BYTES // n_threads)
        for start, stop in chunks:
            context.bind_input(batch, start, stop)
            context.sink.write(result, start)

    thread_pool.parallel_for_rows(
        batch.n_rows,
        run_chunks,
        plan.estimate_seconds(batch),
        batch.n_jobs,
        min(plan.max_rows, batch.numeric.max_chunk_rows),
        plan.row_multiple,
    )
    return result


def _run_serial(plan: ExecutionPlan, batch: InputBatch) -> Any:
    """Call estimators from this thread. Their first scores determine the dtype."""
    context, result = ExecutionContext(plan), None
    context.allocate_scratch(batch.n_rows, _SCRATCH_BYTES)
    for start in range(0, batch.n_rows, plan.max_rows):
        context.bind_input(batch, start, min(start + plan.max_rows, batch.n_rows))
        if result is None:
            result = context.allocate_output(batch.n_rows)
        context.sink.write(result, start)
    return result


def get_single_thread_limits(plan: ExecutionPlan, batch: InputBatch) -> tuple[int, int]:
    """Return the maximum rows and stored values for which one thread is fastest."""
    assert batch.numeric
    seconds, n_features = thread_pool.MIN_PARALLEL_SECONDS, batch.numeric.n_features
    (per_row, per_value), min_rows = plan.cost, thread_pool.MIN_ROWS_PER_THREAD
    if not batch.numeric.signature.is_sparse:
        n_rows = int(seconds / (per_row + per_value * n_features))
        n_rows = min(max(n_rows, min_rows), plan.max_rows)
        return n_rows, n_rows * n_features
    n_rows = min(max(int(seconds / 2 / per_row), min_rows), plan.max_rows)
    return n_rows, max(int(seconds / 2 / per_value), n_features)


def create_cached_context(
    plan: ExecutionPlan, batch: InputBatch, max_rows: int
) -> Callable[[KernelInput], Any]:
    """Return a function that runs `plan` on inputs like `batch`, on one thread."""
    context = ExecutionContext(plan)
    max_gil_rows = int(batch.n_rows * _MIN_NOGIL_SECONDS / plan.estimate_seconds(batch))
    n_rows = max(TILE_ROWS, max_rows)
    context.allocate_scratch(n_rows, _CACHED_SCRATCH_BYTES, max_gil_rows)
    return context.get_entry_point()


class ExecutionContext:
    """The stages and the sink of a plan, for one thread."""

    def __init__(self, plan: ExecutionPlan) -> None:
        self._plan = plan
        self._inputs: list[tuple[Any, ChunkFetcher]] = []
        self._nested: list[ExecutionContext] = []
        stages: dict[PlanNode, Any] = {}
        for node in plan.nodes:
            stages[node] = node.create_stage(*map(stages.get, node.inputs))
            if node.nested_plan:
                self._nested.append(ExecutionContext(node.nested_plan))
                self._inputs.append((stages[node], self._nested[-1].run_chunk))
            elif node.source:
                fetch = node.source.fetch_scores or _fetch_numeric_chunk
                self._inputs.append((stages[node], fetch))
        output_node = plan.outputs[-1]
        self.sink = plan.create_sink(*map(stages.get, plan.outputs))
        self.sink.output_float32 = np.dtype(output_node.output_dtype) == FLOAT32
        self._dtype_source = None
        if output_node.output_dtype is None:
            self._dtype_source = stages[next(output_node.iter_ancestors(set()))]

    def allocate_scratch(
        self, n_rows: int, max_bytes: int, max_gil_rows: int = 0
    ) -> None:
        self.sink.prepare(n_rows, max_bytes, max_gil_rows)
        for context in self._nested:
            context.allocate_scratch(n_rows, max_bytes, max_gil_rows)

    def bind_input(self, batch: InputBatch, start: int, stop: int) -> None:
        for stage, fetch in self._inputs:
            stage.bind(fetch(batch, start, stop))

    def allocate_output(self, n_rows: int) -> Any:
        """Return an empty result. A plan that requires Python must be bound first."""
        if self._dtype_source is not None:
            self.sink.output_float32 = self._dtype_source.is_float32
        return self.sink.allocate_output(n_rows)

    def run_chunk(self, batch: InputBatch, start: int, stop: int) -> Any:
        self.bind_input(batch, start, stop)
        self.sink.write(result := self.allocate_output(stop - start), 0)
        return result

    def get_entry_point(self) -> Callable[[KernelInput], Any]:
        """Return the function from a chunk to its result: `sink.run` if possible."""
        run: Callable[[Any], Any] = self.sink.run
        if self._inputs[1:]:
            run = partial(_bind_and_run, [stage for stage, _ in self._inputs[1:]], run)
        for context in self._nested:
            run = _compose(context.get_entry_point(), run)
        return _compose(run, self._plan.postprocess) if self._plan.postprocess else run


def _fetch_numeric_chunk(batch: InputBatch, start: int, stop: int) -> KernelInput:
    assert batch.numeric
    return batch.numeric.fetch_chunk(start, stop)


def _bind_and_run(
    stages: list[Any], run: Callable[[KernelInput], Any], chunk: KernelInput
) -> Any:
    for stage in stages:
        stage.bind(chunk)
    result = run(chunk)
    for stage in stages:
        stage.release()
    return result


def _compose(
    first: Callable[[Any], Any], second: Callable[[Any], Any]
) -> Callable[[Any], Any]:
    return lambda chunk: second(first(chunk))
