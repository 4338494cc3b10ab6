"""Comparing an imported graph with the source model, to detect library changes."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np

from ovx._inputs.array import to_dense
from ovx._inputs.numeric import create_numeric_batch
from ovx._ir.errors import UnsupportedModelError
from ovx._ir.graph import find_input_models
from ovx._ir.lowering import compute_node
from ovx._ir.node import Node, sort_nodes
from ovx._ir.operators.columns import Slice
from ovx._ir.operators.scaling import Binarize, Scale, split_feature_transforms
from ovx._ir.scores import Scores
from ovx._kernels.dispatch import FLOAT32, FLOAT64
from ovx._predictor.compiled_model import CompiledModel
from ovx._utils.warning_filters import suppress_warnings

_TOLERANCES = {FLOAT32: 1e-3, FLOAT64: 1e-6}


class VerificationError(UnsupportedModelError):
    """The imported graph does not reproduce the outputs of the source model."""


def verify_binary_model(
    estimator: Any, imported: Scores, stacked: Scores, column: int
) -> None:
    """Raise unless `column` of `stacked` matches `estimator`.

    `imported` has the unoptimized nodes of `estimator`.
    """
    outputs = {}
    if stacked.has_decision_values:
        method = "predict" if stacked.decision_threshold else "decision_function"
        outputs[method] = stacked.decision_values
    if stacked.probabilities:
        outputs["predict_proba"] = stacked.get_probabilities()
    with _generate_probe_inputs(imported.nodes, imported.decision_threshold) as X:
        batch = create_numeric_batch(X, n_jobs=1)
        for method, node in outputs.items():
            compute = partial(compute_node, Slice(column, 1)(node), batch)
            _compare(estimator, method, X, compute, slice(-1, None))


def verify_classifier(
    estimator: Any, imported: Sequence[Node | None], model: CompiledModel
) -> None:
    """Raise unless `model` matches `estimator`, with unoptimized nodes `imported`."""
    with _generate_probe_inputs(imported, 0.0) as X:
        # Rounding can flip `predict`, so compare it only if it is the only method.
        for method in model.methods[1:] or model.methods:
            _compare(estimator, method, X, partial(model.run, method, X), slice(None))


@contextmanager
def _generate_probe_inputs(
    roots: Sequence[Node | None], threshold: float
) -> Iterator[Any]:
    """Yield rows near the decision boundary of the first model, to avoid saturation."""
    node = find_input_models(sort_nodes(roots))[0]
    model: Any = node.operator
    _, transforms = split_feature_transforms(node.inputs[0])
    allows_sparse = all(isinstance(transform, Binarize) for transform in transforms)
    arguments = float(threshold), np.random.default_rng(0), allows_sparse
    with suppress_warnings(), np.errstate(all="ignore"):  # X has no feature names.
        if transforms and isinstance(last := transforms[-1], Binarize):
            X = model.generate_binary_probe_inputs(*arguments) * (last.threshold + 1.0)
        else:
            X = model.generate_probe_inputs(*arguments)
        for transform in reversed(transforms):
            X = transform.invert(to_dense(X)) if isinstance(transform, Scale) else X
        yield X


def _to_matrix(result: Any, n_rows: int) -> np.ndarray:
    if isinstance(result, list):
        return np.hstack(result)
    return np.reshape(to_dense(result), (n_rows, -1))


def _compare(
    estimator: Any, method: str, X: Any, compute: Callable[[], Any], columns: slice
) -> None:
    name, n_rows = f"{type(estimator).__name__}.{method}", X.shape[0]
    try:
        expected = _to_matrix(getattr(estimator, method)(X), n_rows)[:, columns]
        actual = _to_matrix(compute(), n_rows)
    except Exception as error:
        raise VerificationError(f"{name} fails on probe inputs") from error
    if expected.dtype.kind == "f" and actual.shape == expected.shape:
        tolerance = _TOLERANCES[X.dtype]
        is_equal = np.allclose(actual, expected, tolerance, tolerance)
    else:
        is_equal = np.array_equal(actual, expected)
    if not is_equal:
        raise VerificationError(f"{name} differs from the scores of its weights")
