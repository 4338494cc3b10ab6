"""Model operators accept any node as input, and invalid graphs are rejected."""

from functools import cache

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose
from sklearn.ensemble import GradientBoostingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.svm import SVC

from ovx._inputs.numeric import create_numeric_batch
from ovx._ir.errors import InvalidGraphError
from ovx._ir.lowering import compute_node
from ovx._ir.node import sort_nodes
from ovx._ir.operators.activations import Sigmoid
from ovx._ir.operators.columns import Concat, Slice
from ovx._ir.operators.input import create_input
from ovx._ir.operators.linear import Linear
from ovx._ir.operators.model import Constant, ModelOperator
from ovx._ir.operators.scaling import Scale
from ovx._ir.operators.selection import ArgMax
from ovx._ir.scores import SIGMOID, Scores
from ovx._predictor.passes import optimize_imported
from tests.helpers import make_multiclass_data
from tests.internals import get_model_operator

X, y = make_multiclass_data(3, 600, 3)
MODELS = {
    "linear": LogisticRegression(),
    "sparse_linear": LogisticRegression(),
    "kernel_svm": SVC(),
    "trees": GradientBoostingClassifier(n_estimators=3, random_state=0),
}


@cache
def get_operator(name):
    """Return an operator of three features and three outputs."""
    model = MODELS[name].fit(X[:90], y[:90])
    return get_model_operator(model.sparsify() if name == "sparse_linear" else model)


def evaluate_node(node, rows):
    return compute_node(node, create_numeric_batch(rows))


@pytest.mark.parametrize("n_rows", [1, 97, 600])
@pytest.mark.parametrize("second", MODELS)
@pytest.mark.parametrize("first", MODELS)
def test_graph_with_chained_models_equals_sequential_evaluation(
    instruction_set, first, second, n_rows
):
    first, second, features = get_operator(first), get_operator(second), create_input()
    for rows in X[:n_rows], sp.csr_array(X[:n_rows]):
        expected = evaluate_node(
            second(features), evaluate_node(Sigmoid()(first(features)), rows)
        )
        actual = evaluate_node(second(Sigmoid()(first(features))), rows)
        assert_allclose(actual, expected, rtol=1e-12, atol=1e-12)


def test_stacked_models_have_constant_node_count():
    features, weights = create_input(), np.random.default_rng(0).normal(size=(500, 3))
    scaler = Scale("multiply", np.full(3, 2.0))
    models = [
        SIGMOID.apply(Linear.create(w[None], 1.0)(scaler(features))) for w in weights
    ]
    raw_scores, probabilities, _ = optimize_imported(Scores.stack([-1, *models]).nodes)
    assert len(sort_nodes([raw_scores, probabilities])) == 5
    assert_allclose(evaluate_node(raw_scores, X)[:, 1:], 2 * X @ weights.T + 1)
    assert (evaluate_node(probabilities, X)[:, 0] < 1e-300).all()


def test_merge_of_nonadjacent_models_preserves_column_order():
    features, weights = create_input(), np.eye(3)
    normalized_features = Scale("max", np.array(1.0))(features)
    inputs = features, normalized_features, features
    columns = [
        Linear.create(w[None], 0.0)(x) for w, x in zip(weights, inputs, strict=True)
    ]
    (node,) = optimize_imported([Concat()(*columns, Constant(0)())])
    assert sum(isinstance(n.operator, ModelOperator) for n in sort_nodes([node])) == 2
    expected = np.c_[X[:, 0], X[:, 1] / abs(X).max(axis=1), X[:, 2], np.zeros(len(X))]
    assert_allclose(evaluate_node(node, X), expected)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: get_operator("linear")(create_input(4)), "has 4 columns, expected 3"),
        (lambda: Slice(2, 2)(create_input(3)), r"\(2, 4\) is out of range"),
        (lambda: Sigmoid()(ArgMax()(create_input(3))), "Sigmoid cannot read ArgMax"),
    ],
)
def test_node_with_incompatible_input_raises(build, message):
    with pytest.raises(InvalidGraphError, match=message):
        build()
