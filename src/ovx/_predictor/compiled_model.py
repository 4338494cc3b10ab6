"""A graph with its classes, and its cached execution plans."""

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from ovx._core import FastPathCache
from ovx._inputs.array import is_dask_array
from ovx._inputs.batch import InputBatch, InputSignature
from ovx._ir.errors import check_column_count, check_value
from ovx._ir.graph import BatchTransform, Graph
from ovx._ir.lowering import LoweringContext
from ovx._ir.node import Node, rewrite_nodes
from ovx._ir.outputs import ClassifierOutputs
from ovx._predictor.passes import optimize_request
from ovx._runtime.executor import (
    Executable,
    create_cached_context,
    execute,
    get_single_thread_limits,
)
from ovx._runtime.plan import ExecutionPlan

# The name of a method; or a function of `requests`, and its arguments after the model.
Request = str | tuple[Callable[..., Node], *tuple[Any, ...]]
_MAX_CACHED_PLANS = 64  # Each k of top-k needs a separate plan.


@dataclass(frozen=True, eq=False, repr=False)
class CompiledModel:
    """The thread-safe inference state of a `Predictor` or a fitted classifier."""

    graph: Graph
    classes: Any  # an array, or a list with one for each output
    label_names: np.ndarray | None
    methods: tuple[str, ...]
    n_jobs: int | None = None
    # For `describe`:
    estimator_repr: str = ""
    n_estimators: int = 1
    has_shared_steps: bool = False  # the transforms come from all binary pipelines
    fallback_reason: str | None = None

    fast_path: FastPathCache = field(init=False, default_factory=FastPathCache)
    _plans: dict[tuple[Request, InputSignature], Executable] = field(
        init=False, default_factory=dict
    )

    def __post_init__(self) -> None:
        outputs, names, n_classes = self.graph.outputs, self.names, len(self.classes)
        check_value("classes_.shape", names.shape, names.shape == (n_classes,))
        for node in filter(None, (outputs.predict, *outputs[3:])):
            check_column_count("an output", node.n_columns, n_classes)
        for method in self.methods:
            check_value("method", method, getattr(outputs, method))
        has_names = self.graph.schema.feature_names is not None
        accepts_raw_input = not (self.graph.transforms or has_names)
        self.fast_path.configure(self.methods, accepts_raw_input)

    @property
    def names(self) -> np.ndarray:
        """The name of each column, in top-k and in lists of labels."""
        if isinstance(self.classes, list):
            return np.arange(len(self.classes))
        return self.classes if self.label_names is None else self.label_names

    @property
    def is_multilabel(self) -> bool:
        return self.graph.outputs.is_multilabel

    def run(self, request: Request, X: Any) -> Any:
        """Return the result of `request` for `X`."""
        if (result := self.fast_path.run_on_raw_input(request, X)) is not None:
            return result
        graph = self.graph
        returns_list = request == "predict_proba" and isinstance(self.classes, list)
        if isinstance(request, str) and is_dask_array(X) and not returns_list:
            from ovx._predictor.dask import predict_lazily  # Dask is optional

            return predict_lazily(self, request, X)
        text = graph.fused_text_transform
        is_stream = text and hasattr(X, "__next__") and len(graph.transforms) == 1
        if text and is_stream and not hasattr(X, "__arrow_c_stream__"):
            results = [self.run(request, batch) for batch in text.iter_batches(X)]
            return _concatenate_results(results)
        batch = graph.prepare_input(X, self.n_jobs)
        if batch.numeric is None:
            return execute(self._get_plan(request, InputSignature()), batch)
        result = self.fast_path.run_on_prepared_input(request, batch.numeric.matrix)
        return self._run_uncached(request, batch) if result is None else result

    def _run_uncached(self, request: Request, batch: InputBatch) -> Any:
        """Run `request`. For a small `batch`, cache the context in `fast_path`."""
        numeric = batch.numeric
        assert numeric
        plan = self._get_plan(request, numeric.signature)
        is_cacheable = isinstance(plan, ExecutionPlan) and plan.is_cacheable
        if (
            isinstance(plan, ExecutionPlan)
            and is_cacheable
            and numeric.matrix is not None
        ):
            max_rows, max_values = get_single_thread_limits(plan, batch)
            if batch.n_rows <= max_rows and numeric.n_stored_values <= max_values:
                run = create_cached_context(plan, batch, max_rows)
                result = run(numeric.fetch_chunk(0, batch.n_rows))
                limits = max_rows, max_values
                self.fast_path.store_context(request, numeric.matrix, run, *limits)
                return result
        return execute(plan, batch)

    def _get_plan(self, request: Request, signature: InputSignature) -> Executable:
        if (plan := self._plans.get((request, signature))) is not None:
            return plan
        if isinstance(request, str):
            output = getattr(self.graph.outputs, request)
        else:
            output = request[0](self, *request[1:])
        context = LoweringContext(signature, self.classes)
        plan = context.lower_result(optimize_request(output, context))
        if len(self._plans) >= _MAX_CACHED_PLANS:
            self._plans.clear()
            self.fast_path.clear()
        self._plans[request, signature] = plan
        return plan

    def prepend_transforms(self, transforms: Sequence[BatchTransform]) -> Self:
        return replace(self, graph=self.graph.prepend_transforms(transforms))

    def with_read_only_labels(self, **changes: Any) -> Self:
        """Return a model whose classes and label names cannot be modified."""
        classes, names = map(_copy_read_only, (self.classes, self.label_names))
        return replace(self, classes=classes, label_names=names, **changes)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Copy the estimators, and share the arrays, which are never modified."""

        def copy_estimators(node: Node, inputs: list[Node]) -> Node | None:
            if not node.operator.requires_python:
                return None
            values = (getattr(node.operator, f.name) for f in fields(node.operator))
            copies = (copy.deepcopy(value, memo) for value in values)
            return type(node.operator)(*copies)(*inputs)

        outputs = ClassifierOutputs(*rewrite_nodes(self.graph.outputs, copy_estimators))
        return self.with_read_only_labels(graph=Graph(outputs))


def _copy_read_only(labels: Any) -> Any:
    if isinstance(labels, list):
        return list(map(_copy_read_only, labels))
    if labels is not None:
        labels = np.array(labels)
        labels.flags.writeable = False
    return labels


def _concatenate_results(results: list[Any]) -> Any:
    """Concatenate the results for consecutive batches of rows."""
    first = results[0]
    if isinstance(first, tuple | list):  # such as one matrix for each output
        parts = zip(*results, strict=True)
        if isinstance(first, tuple) or isinstance(first[0], np.ndarray):
            return type(first)(_concatenate_results(list(part)) for part in parts)
        return [row for result in results for row in result]
    if sp.issparse(first):
        return sp.vstack(results, format=first.format)
    return np.concatenate(results)
