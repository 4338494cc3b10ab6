"""The top-ranked classes or labels of each row, with their scores."""

from typing import Any

import numpy as np

from ovx._api.compile import build_compiled_model
from ovx._api.label_formats import OUTPUT_FORMATTERS
from ovx._api.meta_estimators import has_ovx_methods
from ovx._estimators.predictor_cache import get_compiled_model
from ovx._inputs.array import materialize
from ovx._inputs.estimator_input import adapt_input
from ovx._predictor import requests
from ovx._predictor.compiled_model import CompiledModel
from ovx._predictor.predictor import Predictor, get_predictor_model
from ovx._utils.unwrapping import unwrap_estimator


def resolve_model(model: Any, X: Any) -> tuple[CompiledModel, Any]:
    """Return the compiled model of `model`, and `X` after the transformers."""
    if type(model) is Predictor:
        return get_predictor_model(model), X
    if has_ovx_methods(model):
        return get_compiled_model(model, X), X
    transformers, classifier = unwrap_estimator(model)
    if classifier is model:
        return build_compiled_model(model, X), X
    X = adapt_input(transformers[0], materialize(X)) if transformers else X
    for transformer in transformers:
        X = transformer.transform(X)
    return resolve_model(classifier, X)


def check_integer(name: str, value: object) -> int:
    """Return `value` as a Python int, so that equal requests share one plan."""
    if isinstance(value, int | np.integer) and not isinstance(value, bool):
        return int(value)
    raise ValueError(f"{name} must be an integer, not {value!r}.")


def predict_top_k(
    model: Any, X: Any, k: int, response_method: str = "auto"
) -> tuple[np.ndarray, np.ndarray]:
    """Return the top `k` classes or labels of each row, and their scores.

    Parameters
    ----------
    model : estimator
        A fitted classifier, a pipeline or fitted search wrapping one, or a `Predictor`.
        A non-ovx model is imported on each call, so `compile` it for repeated calls.
    X : array-like or sparse matrix
        The rows, as `model.predict` accepts them.
    k : int
        From 1 to the number of classes.
    response_method : {"auto", "predict_proba", "decision_function"}, default="auto"
        Which scores to return; "auto" selects probabilities if the model has them. A
        model without scores returns 1 for predicted labels, and 0 otherwise.

    Returns
    -------
    labels : ndarray of shape (n_samples, k)
        In the ranking order of `predict`, with ties broken by the lower class index.
        The values are from `label_names_` if `model` has that attribute.
    scores : ndarray of shape (n_samples, k)
        The score of each entry of `labels`.
    """
    compiled_model, X = resolve_model(model, X)
    k = k if type(k) is int else check_integer("k", k)
    return compiled_model.run((requests.build_top_k, k, response_method), X)


def predict_labels(
    model: Any,
    X: Any,
    min_labels: int = 0,
    max_labels: int | None = None,
    output: str = "list",
) -> Any:
    """Return the labels that `predict` assigns to each row, with names and scores.

    Scores are probabilities if the model has them, and else decision values.

    Parameters
    ----------
    model : estimator
        A fitted multilabel classifier, in any form that `predict_top_k` accepts.
    X : array-like or sparse matrix
        The rows, as `model.predict` accepts them.
    min_labels : int, default=0
        A row with fewer labels is padded to `min_labels` with the next-ranked labels.
    max_labels : int, default=None
        A row with more labels is truncated to its top `max_labels` labels.
    output : {"list", "pandas", "polars", "sparse"}, default="list"
        The format of the result.

    Returns
    -------
    list, data frame or sparse matrix
        "list" returns each row's `(name, score)` pairs in rank order. "pandas" and
        "polars" return a data frame of `row` (index in X), `label` and `score`, sorted
        by row and rank; `label` is a Categorical, or an Enum of the names as strings.
        "sparse" returns a CSR matrix that stores the scores of the predicted labels.
    """
    if not isinstance(output, str) or output not in OUTPUT_FORMATTERS:
        raise ValueError(
            f"output must be one of {list(OUTPUT_FORMATTERS)}, not {output!r}."
        )
    min_labels = check_integer("min_labels", min_labels)
    max_labels = None if max_labels is None else check_integer("max_labels", max_labels)
    compiled_model, X = resolve_model(model, X)
    request = requests.build_label_selection, min_labels, max_labels, output != "sparse"
    selection = compiled_model.run(request, X)
    return OUTPUT_FORMATTERS[output](compiled_model.names, *selection)
