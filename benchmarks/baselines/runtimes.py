"""Baselines on the compiled libraries of the `peers` extra.

A builder returns None if its library is not installed.
"""

from functools import partial
from importlib import import_module
from importlib.util import find_spec

import numpy as np
import scipy.sparse as sp

from benchmarks.baselines import vectorized
from benchmarks.machine import N_THREADS
from tests.reference.scores import count_classes


def create_onnx_session(onnx_model):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = N_THREADS, 4
    return onnxruntime.InferenceSession(onnx_model.SerializeToString(), options)


def create_graph_session(nodes, n_features, output_names, constants):
    """Return a session for ONNX `nodes`, whose input "X" is a float32 matrix."""
    from onnx import TensorProto, helper, numpy_helper

    graph = helper.make_graph(
        nodes,
        "baseline",
        [helper.make_tensor_value_info("X", TensorProto.FLOAT, [None, n_features])],
        [helper.make_empty_tensor_value_info(name) for name in output_names],
        [numpy_helper.from_array(value, name) for name, value in constants.items()],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 1)]
    onnx_model = helper.make_model(graph, opset_imports=opsets, ir_version=9)
    return create_onnx_session(onnx_model)


def _build_onnx_call(X, node_specs, constants, output_names):
    """Return a call that runs a graph on X.

    `node_specs` holds `(operator, inputs, outputs, attributes)`. Each character of
    `inputs`, `outputs` and `output_names` is the name of one tensor.
    """
    from onnx import helper

    nodes = [
        helper.make_node(operator, [*inputs], [*outputs], **attributes)
        for operator, inputs, outputs, attributes in node_specs
    ]
    run = create_graph_session(nodes, X.shape[1], output_names, constants).run

    def run_baseline():
        outputs = run(None, {"X": X.astype(np.float32, copy=False)})
        return outputs if len(outputs) > 1 else outputs[0]

    return run_baseline


def build_onnx_linear(X, weights, intercepts, strategy, method, k):
    """Return a call of `method` as one float32 ONNX graph of the stacked weights.

    Return None for sparse X, and for float64 scores, which need more precision.
    """
    if not find_spec("onnxruntime") or sp.issparse(X):
        return None
    if X.dtype != np.float32 and method != "predict":
        return None
    constants = {
        "W": np.float32(weights),
        "B": np.float32(intercepts),
        "0": np.float32([0]),
    }
    constants |= {"1": np.array([1]), "k": np.array([k])}
    nodes, scores_name = [("Gemm", "XWB", "S", {})], "S"
    if strategy == "one":
        n_classes = count_classes(len(intercepts))
        incidence = vectorized.build_incidence_matrix(n_classes, np.dtype("f4"))
        constants |= {"I": sp.csr_array(incidence).toarray(), "3": np.float32([3])}
        constants["F"] = np.float32(np.arange(n_classes)[::-1])
        nodes += [
            ("Greater", "S0", "G", {}),
            ("Cast", "G", "H", {"to": 1}),
            ("Gemm", "HIF", "V", {}),
            ("MatMul", "SI", "C", {}),
            ("Softsign", "C", "N", {}),
            ("Div", "N3", "T", {}),
            ("Add", "VT", "D", {}),
        ]
        scores_name = "D"
    if method == "decision_function":
        return _build_onnx_call(X, nodes, constants, scores_name)
    if method == "predict" and strategy == "labels":
        nodes += [("Greater", "S0", "G", {}), ("Cast", "G", "Y", {"to": 7})]
        return _build_onnx_call(X, nodes, constants, "Y")
    if method == "predict":
        nodes.append(("ArgMax", scores_name, "Y", {"axis": 1, "keepdims": 0}))
        calls = [_build_onnx_call(X, nodes, constants, "Y")]
        if strategy == "rest":
            attributes = {
                "domain": "ai.onnx.ml",
                "coefficients": weights.T.ravel().tolist(),
                "intercepts": intercepts.tolist(),
                "classlabels_ints": list(range(len(intercepts))),
            }
            classifier_node = "LinearClassifier", "X", "YZ", attributes
            calls.append(_build_onnx_call(X, [classifier_node], {}, "Y"))
        return vectorized.select_fastest(calls)
    if strategy == "rest":
        nodes += [("Sigmoid", "S", "L", {}), ("ReduceSum", "L1", "R", {})]
        if method == "predict_proba":
            return _build_onnx_call(X, [*nodes, ("Div", "LR", "P", {})], constants, "P")
        nodes += [
            ("TopK", "Sk", "UY", {}),
            ("Sigmoid", "U", "Q", {}),
            ("Div", "QR", "P", {}),
        ]
        return _build_onnx_call(X, nodes, constants, "YP")
    if method == "predict_proba":
        return _build_onnx_call(X, [*nodes, ("Sigmoid", "S", "P", {})], constants, "P")
    nodes += [("TopK", "Sk", "UY", {}), ("Sigmoid", "U", "P", {})]
    return _build_onnx_call(X, nodes, constants, "YP")


def build_onedal_linear(X, weights, intercepts):
    """Return a call of oneDAL's argmax for a multinomial linear model."""
    if not find_spec("daal4py"):
        return None
    import daal4py

    daal4py.daalinit(N_THREADS)
    builder = daal4py.logistic_regression_model_builder(*weights.shape)
    builder.set_beta(np.ascontiguousarray(weights.T), intercepts)
    float_type = "float" if X.dtype == np.float32 else "double"
    algorithm = daal4py.logistic_regression_prediction(len(intercepts), float_type)
    return lambda: algorithm.compute(X, builder.model).prediction[:, 0].astype(np.intp)


def build_svc_baselines(model, X_train, y, X):
    """Return `predict` calls on X: of the fitted SVC `model`, and of other runtimes."""
    baselines = {"SVC": partial(model.predict, X)}
    if find_spec("sklearnex"):
        intelex_model = import_module("sklearnex.svm").SVC(**model.get_params())
        baselines["intelex"] = partial(intelex_model.fit(X_train, y).predict, X)
    if find_spec("skl2onnx"):
        X_float32 = X.astype(np.float32)
        onnx_model = import_module("skl2onnx").to_onnx(model, X_float32[:1])
        run = create_onnx_session(onnx_model).run
        baselines["ONNX Runtime"] = lambda: run(None, {"X": X_float32})[0]
    return baselines


def build_sparse_dot_topn(X, weights, intercepts, k):
    """Return a call that gives the top `k` labels and probabilities of each row."""
    if not find_spec("sparse_dot_topn"):
        return None
    from sparse_dot_topn import sp_matmul_topn

    stacked_weights = sp.csr_matrix(np.vstack([weights, intercepts]))

    def run_baseline():
        rows = sp.hstack([X, np.ones((X.shape[0], 1), X.dtype)], "csr")
        top_scores = sp_matmul_topn(
            rows, stacked_weights, k, -1e30, sort=True, n_threads=N_THREADS
        )
        probabilities = vectorized.apply_sigmoid(top_scores.data.reshape(-1, k))
        return top_scores.indices.reshape(-1, k), probabilities

    return run_baseline


def filter_available(baselines):
    """Return `baselines` without the entries that are None."""
    return {name: call for name, call in baselines.items() if call}
