"""Tree inference baselines for the binary models of a meta-estimator.

A builder returns a function that maps dense float32 rows to one column of
probabilities per model, or None if its library is not installed.
"""

from functools import partial
from importlib import import_module
from importlib.util import find_spec
from timeit import repeat

import numpy as np

from benchmarks.baselines.runtimes import create_graph_session
from benchmarks.machine import N_THREADS
from ovx._importers.registry import import_classifier
from ovx._ir.operators.input import create_input


def _make_onnx_node(helper, model, output_name, has_missing):
    """Convert `model` through ovx's importer, which covers every tree library."""
    trees = import_classifier(model, create_input()).raw.operator
    is_split, roots = (
        trees.features >= 0,
        trees.node_counts.cumsum() - trees.node_counts,
    )
    tree_ids = np.arange(len(roots)).repeat(trees.node_counts)
    node_ids = np.arange(len(tree_ids)) - roots[tree_ids]
    # In breadth-first order, the children of split n are nodes 2n + 1 and 2n + 2.
    n_splits_before = is_split.cumsum() - is_split
    split_ranks = n_splits_before - n_splits_before[roots][tree_ids]
    left_children = np.where(is_split, 2 * split_ranks + 1, 0)
    thresholds = trees.values.astype(np.float32)
    np.nextafter(thresholds, -np.inf, out=thresholds, where=thresholds > trees.values)
    return helper.make_node(
        "TreeEnsembleRegressor",
        ["X"],
        [output_name],
        domain="ai.onnx.ml",
        n_targets=1,
        base_values=[float(trees.intercepts[0])],
        nodes_treeids=tree_ids.tolist(),
        nodes_nodeids=node_ids.tolist(),
        nodes_featureids=trees.features.clip(0).tolist(),
        nodes_values=thresholds.tolist(),
        nodes_modes=np.where(is_split, b"BRANCH_LEQ", b"LEAF").tolist(),
        nodes_truenodeids=left_children.tolist(),
        nodes_falsenodeids=(left_children + is_split).tolist(),
        nodes_missing_value_tracks_true=(
            ~trees.missing_goes_right * int(has_missing)
        ).tolist(),
        target_treeids=tree_ids[~is_split].tolist(),
        target_nodeids=node_ids[~is_split].tolist(),
        target_ids=[0] * int((~is_split).sum()),
        target_weights=(trees.values[~is_split] / trees.divisors[0]).tolist(),
    )


def build_onnx_trees(models, is_boosted, X_sample):
    """Convert `models` to one graph, and use the fastest chunk size on `X_sample`."""
    has_missing = np.isnan(X_sample).any()
    if not find_spec("onnxruntime"):
        return None
    helper = import_module("onnx").helper
    score_names = [f"S{index}" for index in range(len(models))]
    nodes = [
        _make_onnx_node(helper, model, name, has_missing)
        for model, name in zip(models, score_names, strict=True)
    ]
    activation = "Sigmoid" if is_boosted else "Identity"
    nodes.append(helper.make_node("Concat", score_names, ["S"], axis=1))
    nodes.append(helper.make_node(activation, ["S"], ["P"]))
    run = create_graph_session(nodes, models[0].n_features_in_, ["P"], {}).run

    def run_in_chunks(chunk_size, X):
        outputs = [
            run(None, {"X": X[start : start + chunk_size]})[0]
            for start in range(0, len(X), chunk_size)
        ]
        return np.vstack(outputs) if outputs[1:] else outputs[0]

    variants = [partial(run_in_chunks, chunk_size) for chunk_size in (128, 1 << 20)]
    seconds = [
        min(repeat(partial(variant, X_sample), number=1, repeat=2))
        for variant in variants
    ]
    return variants[np.argmin(seconds)]


def _build_stacked_predict_proba(models):
    return lambda X: np.column_stack([model.predict_proba(X)[:, 1] for model in models])


def build_onedal_boosters(models):
    if not (find_spec("daal4py") and find_spec("treelite")):
        return None
    import_module("daal4py").daalinit(N_THREADS)
    if type(models[0]).__module__.startswith("sklearn"):
        models = map(import_module("treelite").sklearn.import_model, models)
    convert_model = import_module("daal4py.mb").convert_model
    return _build_stacked_predict_proba(list(map(convert_model, models)))


def build_onedal_forests(estimator, X, Y):
    """Fit forests with the parameters of `estimator`: oneDAL cannot import a forest."""
    if not find_spec("sklearnex"):
        return None
    cls = getattr(import_module("sklearnex.ensemble"), type(estimator).__name__)
    parameters = estimator.get_params() | {"n_jobs": N_THREADS}
    return _build_stacked_predict_proba([cls(**parameters).fit(X, y) for y in Y.T])
