"""Prediction on Dask arrays."""

from typing import Any

import dask
import numpy as np

from ovx._inputs.array import to_dense
from ovx._predictor.compiled_model import CompiledModel
from ovx._predictor.predictor import Predictor, create_predictor
from ovx._utils.traversal import copy_model
from ovx._utils.warning_filters import suppress_warnings


def predict_lazily(model: CompiledModel, method: str, X: Any) -> Any:
    """Return the result of `method` as a Dask array, without computing `X`."""
    example = _compute_example(model, method, X)
    if X.ndim not in (1, 2):
        raise ValueError(f"Expected a 2D Dask array, got {X.ndim}D. Reshape your data.")
    # A copy, so that later changes to the estimator do not affect the result.
    predictor = create_predictor(copy_model(model))
    X = X.rechunk({1: -1}) if X.ndim == 2 else X
    return X.map_blocks(
        _predict_block,
        dask.delayed(predictor, traverse=False),  # Send the predictor only once.
        method,
        dask.delayed(example, traverse=False),
        chunks=(X.chunks[0], *((size,) for size in example.shape[1:])),
        drop_axis=1 if example.ndim < X.ndim else None,
        new_axis=1 if example.ndim > X.ndim else None,
        dtype=example.dtype,
        meta=example[:0],
    )


def _predict_block(
    block: Any, predictor: Predictor, method: str, example: np.ndarray
) -> np.ndarray:
    if not block.shape[0]:
        return example[:0]
    return to_dense(getattr(predictor, method)(block)).astype(example.dtype, copy=False)


def _compute_example(model: CompiledModel, method: str, X: Any) -> np.ndarray:
    """Return one row with the shape and dtype of the result."""
    graph, zeros = model.graph, np.zeros((1, *X.shape[1:]), X.dtype)
    if not graph.transforms and X.ndim == 2:
        graph.schema.validator.check(zeros)
    try:
        with suppress_warnings():
            return to_dense(model.run(method, zeros))
    except Exception:
        if not (graph.requires_python or graph.transforms):
            raise
    # Python estimators may reject a row of zeros, even if they accept X.
    classes = model.classes
    if method == "predict" and isinstance(classes, list):
        return np.concatenate([labels[:1] for labels in classes])[None]
    if model.is_multilabel:
        return np.zeros((1, len(classes)), np.int64 if method == "predict" else float)
    if method == "predict":
        return classes[:1]
    is_vector = method == "decision_function" and len(classes) <= 2
    return np.zeros(1 if is_vector else (1, len(classes)))
