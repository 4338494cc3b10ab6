"""Model stages that read other stages through `ComputedInputStage`, against NumPy."""

from itertools import combinations

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist

from ovx._core import MAX_LANES, MULTIPLY, PANEL_WIDTH
from ovx._kernels.dispatch import FLOAT32, FLOAT64, get_kernel_module

N_FEATURES = 23
pytestmark = pytest.mark.usefixtures("instruction_set")


class GraphBuilder:
    """Builds stages, each paired with the matrix that it is expected to produce.

    Inputs and weights are small integers, so all linear scores are exact.
    """

    def __init__(self, dtype, n_rows, is_sparse):
        self.dtype, self.module = dtype, get_kernel_module(dtype)
        self.rng = np.random.default_rng(0)
        X = self.sample_integers(n_rows, N_FEATURES)
        self.X = X
        input_class = self.module.DenseInputStage
        if is_sparse:
            csr = sp.csr_array(X)
            self.X = csr.data, csr.indices, csr.indptr
            input_class = self.module.CsrInputStage
        self.input = input_class(N_FEATURES), X

    def sample_integers(self, *shape):
        return self.rng.integers(-2, 3, shape).astype(self.dtype)

    def to_model_input(self, node):
        """Wrap `node` in a `ComputedInputStage`, unless it is an input stage."""
        stage, values = node
        if isinstance(stage, self.module.InputStage):
            return node
        return self.module.ComputedInputStage(stage), values

    def create_weights(self, n_features, n_models):
        weights = self.sample_integers(n_features, n_models)
        intercepts = self.sample_integers(n_models)
        panels = np.split(weights, range(PANEL_WIDTH, n_models, PANEL_WIDTH), axis=1)
        packed_weights = np.concatenate(
            [*panels, np.zeros(MAX_LANES, self.dtype)], axis=None
        )
        view = self.module.WeightView(
            packed_weights, intercepts, n_features, panels[-1].shape[1]
        )
        return view, weights, intercepts

    def add_linear(self, node, n_models):
        stage, values = self.to_model_input(node)
        view, weights, intercepts = self.create_weights(stage.n_columns, n_models)
        return self.module.LinearStage(stage, view), values @ weights + intercepts

    def add_sparse_linear(self, node, n_models):
        stage, values = self.to_model_input(node)
        _, weights, intercepts = self.create_weights(stage.n_columns, n_models)
        coefficients = self.module.CheckedCsrMatrix(sp.csr_array(weights))
        linear = self.module.SparseWeightStage(stage, coefficients, intercepts)
        return linear, values @ weights + intercepts

    def add_relu(self, node):
        stage, values = node
        return self.module.AffineClipStage(stage, 1, 0, 0, np.inf), values.clip(0)

    def add_stumps(self, node, is_bitsliced=True, missing_value=np.nan):
        """Add 3 models of 40 one-split trees each. Missing values go right."""
        stage, values = self.to_model_input(node)
        features = self.rng.integers(stage.n_columns, size=120)
        thresholds, left, right = self.sample_integers(3, 120)
        trees = self.module.TraversalEnsemble(
            features=np.column_stack([features, np.full((120, 2), -1)]).ravel(),
            values=np.column_stack([thresholds, left, right]).ravel(),
            missing_goes_right=np.ones(360, bool),
            node_counts=np.full(120, 3),
            tree_counts=np.full(3, 40),
            intercepts=np.zeros(3, self.dtype),
            divisors=np.ones(3),
            n_features=stage.n_columns,
        )
        ensemble = self.module.TreeEnsembleStage(
            stage,
            trees,
            self.module.BitslicedEnsemble(trees) if is_bitsliced else None,
            max_abs_value=np.inf,
            allow_nan=True,
            missing_value=missing_value,
            absent_is_missing=False,
        )
        columns = values[:, features]
        goes_right = (columns > thresholds) | (columns == missing_value)
        return ensemble, np.where(goes_right, right, left).reshape(-1, 3, 40).sum(2)

    def concatenate(self, *nodes):
        stages, values = zip(*nodes, strict=True)
        return self.module.ConcatStage(*stages), np.hstack(values)

    def run(self, sink):
        sink.prepare(1000, 1 << 22, 0)
        first, second = sink.run(self.X), sink.run(self.X)
        assert_array_equal(first, second)
        return first

    def assert_scores_equal(self, node):
        stage, expected = node
        assert_array_equal(self.run(self.module.ScoreSink(stage)), expected)


@pytest.fixture(params=[1, 17, 96, 97, 600])
def n_rows(request):
    return request.param


@pytest.fixture(params=[False, True], ids=["dense", "csr"])
def is_sparse(request):
    return request.param


@pytest.fixture(params=[FLOAT32, FLOAT64], ids=str)
def graph(request, instruction_set, n_rows, is_sparse):
    return GraphBuilder(request.param, n_rows, is_sparse)


@pytest.mark.parametrize("n_hidden", [5, 70])
def test_linear_after_relu_matches_numpy(graph, n_hidden):
    hidden = graph.add_relu(graph.add_linear(graph.input, n_hidden))
    hidden = graph.add_relu(graph.add_linear(hidden, 130))
    graph.assert_scores_equal(graph.add_linear(hidden, 3))


def test_sparse_weights_after_linear_match_numpy(graph):
    hidden = graph.add_linear(graph.input, 19)
    graph.assert_scores_equal(graph.add_sparse_linear(hidden, 7))


@pytest.mark.parametrize("is_bitsliced", [False, True])
def test_trees_after_linear_match_numpy(graph, is_bitsliced):
    hidden = graph.add_linear(graph.input, 70)
    graph.assert_scores_equal(graph.add_stumps(hidden, is_bitsliced))


def test_trees_after_trees_match_numpy(graph):
    hidden = graph.add_linear(graph.add_stumps(graph.input), 9)
    graph.assert_scores_equal(graph.concatenate(hidden, graph.add_stumps(hidden)))


def test_kernel_svm_after_linear_matches_numpy(n_rows, is_sparse):
    graph = GraphBuilder(FLOAT64, n_rows, is_sparse)
    stage, values = graph.to_model_input(graph.add_linear(graph.input, 6))
    vectors, coefficients = graph.sample_integers(30, 6), graph.sample_integers(30, 4)
    support_vectors = graph.module.SupportVectors(
        vectors, (vectors**2).sum(1), "rbf", np.full(4, 0.002), 0, 3
    )
    svm = graph.module.KernelSVMStage(
        stage,
        graph.module.CheckedCsrMatrix(sp.csr_array(coefficients)),
        np.ones(4),
        support_vectors,
    )
    expected = np.exp(-0.002 * cdist(values, vectors, "sqeuclidean")) @ coefficients + 1
    assert_allclose(graph.run(graph.module.ScoreSink(svm)), expected, atol=1e-10)


def test_quantized_linear_after_relu_preserves_argmax(graph):
    hidden = graph.add_relu(graph.add_linear(graph.input, 120))
    stage, values = graph.to_model_input(hidden)
    view, weights, intercepts = graph.create_weights(120, 100)
    scores = graph.module.QuantizedLinearStage(
        stage, view, graph.module.QuantizedWeights(view), "argmax"
    )
    labels = graph.run(graph.module.ArgMaxSink(scores, labels=np.arange(100)))
    assert_array_equal(labels, (values @ weights + intercepts).argmax(1))


@pytest.mark.parametrize("precompute", [False, True])
def test_qweighted_after_linear_matches_full_vote(graph, precompute):
    stage, values = graph.to_model_input(graph.add_linear(graph.input, 11))
    first, second = np.transpose(list(combinations(range(9), 2)))
    view, weights, intercepts = graph.create_weights(11, len(first))
    tables = graph.module.PerClassWeightTables(view, 9, precompute)
    sink = graph.module.QWeightedSink(stage, tables=tables, labels=np.arange(9))
    scores, one_hot = values @ weights + intercepts, np.eye(9)
    votes = (scores > 0) @ one_hot[second] + (scores <= 0) @ one_hot[first]
    confidence = scores @ (one_hot[second] - one_hot[first])
    expected = (votes + confidence / (3 * (abs(confidence) + 1))).argmax(1)
    assert_array_equal(graph.run(sink), expected)


@pytest.mark.parametrize("is_input_shared", [False, True])
@pytest.mark.parametrize("order", [1, -1])
def test_source_stage_with_multiple_consumers_matches_numpy(
    graph, order, is_input_shared
):
    linear = graph.add_linear(graph.input, 20)
    view = graph.module.SliceStage(linear[0], 2, 15), linear[1][:, 2:17]
    source = graph.to_model_input(view) if is_input_shared else view
    consumers = [
        graph.add_sparse_linear(source, 4),
        graph.add_linear(source, 5),
        graph.add_relu(linear),
        graph.add_stumps(source, missing_value=1),
        source,
        graph.add_stumps(source, is_bitsliced=False),
    ]
    graph.assert_scores_equal(graph.concatenate(*consumers[::order]))


@pytest.mark.parametrize("order", [1, -1])
def test_bound_input_shared_by_trees_and_linear_matches_numpy(graph, order):
    consumers = [graph.add_linear(graph.input, 5), graph.add_stumps(graph.input)]
    graph.assert_scores_equal(graph.concatenate(*consumers[::order]))


def test_linear_after_concatenation_matches_numpy(graph):
    branches = [graph.add_linear(graph.input, n_models) for n_models in (3, 66)]
    graph.assert_scores_equal(graph.add_linear(graph.concatenate(*branches), 4))


def test_transforms_do_not_modify_source(graph):
    source = stage, values = graph.add_linear(graph.input, 10)
    center, factors = graph.sample_integers(2, 10)
    scaling = graph.module.ScalingProgram([MULTIPLY], [factors], False)
    scaled_stage = graph.module.ComputedInputStage(
        stage, scaling=scaling, center=center
    )
    binarized_stage = graph.module.ComputedInputStage(stage, threshold=1)
    graph.assert_scores_equal(
        graph.concatenate(
            graph.add_linear((scaled_stage, values * factors - center), 3),
            graph.add_stumps((binarized_stage, values > 1)),
            source,
        )
    )


@pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)
def test_affine_clip_propagates_nan_to_next_model(dtype):
    graph = GraphBuilder(dtype, 17, is_sparse=False)
    graph.X[5, 3] = np.nan
    relu = graph.add_relu(graph.input)
    graph.assert_scores_equal(relu)
    with pytest.raises(ValueError, match="Input X contains NaN"):
        graph.assert_scores_equal(graph.add_linear(relu, 2))


def test_computed_input_csr_source_raises():
    module = get_kernel_module(FLOAT64)
    with pytest.raises(ValueError, match=r"input=.*CsrInputStage.* must be a dense"):
        module.ComputedInputStage(module.CsrInputStage(3))


def test_computed_input_bind_raises():
    module = get_kernel_module(FLOAT64)
    with pytest.raises(TypeError, match="ComputedInputStage cannot be bound"):
        module.ComputedInputStage(module.DenseInputStage(3)).bind(np.eye(3))


def test_linear_column_count_mismatch_raises():
    graph = GraphBuilder(FLOAT64, 1, is_sparse=False)
    message = "input.n_columns=23 does not match weights.n_features=24"
    with pytest.raises(ValueError, match=message):
        graph.module.LinearStage(graph.input[0], graph.create_weights(24, 2)[0])
