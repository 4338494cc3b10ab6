"""Accessors and patches for the private APIs of the Predictor and the importers."""

import numpy as np

import ovx
from ovx._api.compile import build_compiled_model
from ovx._importers.registry import import_classifier
from ovx._inputs.numeric import create_numeric_batch
from ovx._ir.calibration import Calibration
from ovx._ir.errors import UnsupportedModelError as UnsupportedModelError
from ovx._ir.graph import find_input_models
from ovx._ir.lowering import compute_node
from ovx._ir.operators.activations import concatenate_knots
from ovx._ir.operators.input import create_input
from ovx._ir.operators.model import ModelOperator

PYTHON_CALL = "ovx._ir.operators.python_call"


def get_graph(model):
    """Return the graph of a Predictor, or of a fitted classifier."""
    return build_compiled_model(model).graph


def get_model_operator(model):
    (operator,) = get_graph(model).find_operators(ModelOperator)
    return operator


def get_response_methods(predictor):
    """Return the names of the response methods of `predictor`."""
    return build_compiled_model(predictor).methods


def import_estimator(estimator):
    """Run the importer of `estimator`, which may raise `UnsupportedModelError`."""
    return import_classifier(estimator, create_input())


def compute_raw_scores(predictor, X):
    """Return the output of the model operator of `predictor`, before the activation."""
    graph = get_graph(predictor)
    (node,) = find_input_models(graph.nodes)
    return compute_node(node, graph.prepare_input(X, n_jobs=None))


def get_tree_splits(model):
    """Return the feature index and the threshold of each split node of `model`."""
    ensemble = get_model_operator(ovx.compile(model))
    is_split = ensemble.features >= 0
    return ensemble.features[is_split], ensemble.values[is_split]


def get_sparse_weight_dtype(predictor):
    """Return the dtype in which `predictor` stores its sparse linear weights."""
    return get_model_operator(predictor).weights.data.dtype


def _run_calibration(calibration, scores):
    node = calibration.calibrate_columns(create_input(scores.shape[1]))
    return compute_node(node, create_numeric_batch(scores))


def apply_isotonic_calibrators(tables, scores):
    """Interpolate column `j` of `scores` in `tables[j]`, a pair `(knots, values)`."""
    knots = concatenate_knots([np.array([table]) for table in tables])
    return _run_calibration(Calibration("isotonic", "decision_values", knots), scores)


def apply_sigmoid_to_log_odds(probabilities):
    """Calibrate the log-odds of `probabilities` with slope 1 and intercept 0."""
    table = np.array([[[1.0], [0]]] * probabilities.shape[1])
    return _run_calibration(Calibration("sigmoid", "clipped_log", table), probabilities)


def disable_derived_weights(monkeypatch):
    """Set the memory limit for the derived weight tables of linear models to 0."""
    for module in "quantize", "prune_votes":
        monkeypatch.setattr(f"ovx._predictor.passes.{module}.MAX_DERIVED_BYTES", 0)


def disable_svm_densification(monkeypatch):
    """Keep the weights of a linear SVM sparse, regardless of their size."""
    monkeypatch.setattr("ovx._importers.svm._ALWAYS_DENSE_WEIGHTS", 0)


def set_sklearn_tree_parameters(monkeypatch, parameter_names):
    """Make the importer see `parameter_names` on scikit-learn's tree classes."""
    target = "ovx._importers.sklearn_trees._get_parameter_names"
    monkeypatch.setattr(target, lambda cls: parameter_names)


def set_fallback_chunk_size(monkeypatch, n_rows):
    """Make the Python fallback call its estimators on chunks of `n_rows` rows."""
    monkeypatch.setattr(f"{PYTHON_CALL}.get_chunk_row_count", lambda _: n_rows)


def set_fallback_threads(monkeypatch, n_threads):
    """Allow the Python fallback `n_threads` threads, regardless of the CPU count."""
    monkeypatch.setattr(f"{PYTHON_CALL}.get_max_threads", lambda n_jobs: n_threads)


def forbid_parallel_fallback(monkeypatch):
    """Make the Python fallback raise if it submits work to the thread pool."""
    monkeypatch.delattr(f"{PYTHON_CALL}.parallel_for")
