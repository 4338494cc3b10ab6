"""scikit-learn and ovx vectorizers: standalone, with TF-IDF, or in a FeatureUnion."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from sklearn.feature_extraction import text

from ovx._ir.errors import UnsupportedModelError
from ovx._ir.graph import BatchTransform
from ovx._ir.operators.input import PythonTransform
from ovx._ir.operators.text import TextVectorize, VectorizerState
from ovx._kernels import text as text_kernels
from ovx._text.analyzer_plan import build_analyzer_plan, is_binary
from ovx._text.vectorizers import get_tfidf_dtype, get_tfidf_parameters
from ovx._text.vocabulary_cache import get_term_columns
from ovx._utils.estimator_inspection import (
    flatten_steps,
    get_sklearn_class,
    get_sklearn_class_name,
    unwrap_frozen,
)
from ovx._utils.warning_filters import suppress_warnings

# Case, accents, a final sigma, other scripts, whitespace and one-letter words.
_PROBE_TEXT = "A caf\xe9\u0301,  \u0130\u039f\u03a3 x_1\t\u4e2d\u6587 the \U0001f600"


def import_batch_transforms(steps: Sequence[Any]) -> list[BatchTransform]:
    """Return `steps` as operators. The first supported vectorizer is compiled."""
    steps = flatten_steps(steps)
    transforms: list[BatchTransform] = list(map(PythonTransform, steps))
    for index in range(len(steps)):
        try:
            operator, n_steps = _import_text_steps(steps[index:])
        except UnsupportedModelError:
            continue
        transforms[index : index + n_steps] = [operator]
        break
    return transforms


def _import_text_steps(steps: Sequence[Any]) -> tuple[TextVectorize, int]:
    """Return the operator of the leading `steps`, and the step count (1 or 2)."""
    first = unwrap_frozen(steps[0])
    if get_sklearn_class_name(first) == "FeatureUnion":
        return _import_union(first), 1
    operator, second = _import_vectorizer(first), steps[1:] and unwrap_frozen(steps[1])
    names = get_sklearn_class_name(first), get_sklearn_class_name(second)
    if names != ("CountVectorizer", "TfidfTransformer"):
        return _verify(operator, first, None), 1
    return _verify(_add_tfidf(operator, second), first, second), 2


def _import_vectorizer(vectorizer: Any) -> TextVectorize:
    name = get_sklearn_class_name(vectorizer)
    if name not in ("CountVectorizer", "TfidfVectorizer"):
        raise UnsupportedModelError("the step is not an unmodified vectorizer")
    with suppress_warnings():  # `fit` has already warned about the parameters.
        plan = build_analyzer_plan(copy.copy(vectorizer))
    if plan.python_step:
        raise UnsupportedModelError(f"the {plan.python_step} runs in Python")
    vocabulary = getattr(vectorizer, "vocabulary_", None)
    if not vocabulary or hasattr(vocabulary, "__missing__"):
        raise UnsupportedModelError("vocabulary_ is empty or defines __missing__")
    aliases: dict[Any, int] = {}
    terms, offsets = text_kernels.encode_terms(vocabulary, aliases)
    is_tfidf, dtype = name == "TfidfVectorizer", np.dtype(vectorizer.dtype)
    if aliases or not (is_tfidf or dtype in ("f4", "f8", "i8")):
        raise UnsupportedModelError(f"non-string terms, or unsupported dtype={dtype}")
    state = VectorizerState(
        plan.config._replace(stop_words=frozenset(map(str, plan.config.stop_words))),
        np.array(terms),
        np.array(offsets),
        get_term_columns(vocabulary),
        is_binary(vectorizer),
    )
    decoding = vectorizer.encoding, vectorizer.decode_error
    operator = TextVectorize((state,), dtype.name, *decoding, type(vectorizer).__name__)
    return (
        _add_tfidf(operator, getattr(vectorizer, "_tfidf", None))
        if is_tfidf
        else operator
    )


def _add_tfidf(operator: TextVectorize, transformer: Any) -> TextVectorize:
    if get_sklearn_class_name(transformer) != "TfidfTransformer":
        raise UnsupportedModelError("the TfidfTransformer is not fitted")
    is_sublinear, idf, norm = get_tfidf_parameters(transformer)
    idf = None if idf is None else idf.copy()
    (state,) = operator.vectorizers
    state = replace(state, is_sublinear=is_sublinear, idf=idf, norm=norm)
    dtype = get_tfidf_dtype(operator.dtype).name
    return replace(operator, vectorizers=(state,), dtype=dtype)


def _apply_union_weight(
    state: VectorizerState, weight: float, dtype: str
) -> VectorizerState:
    """Return `state` times `weight`, for an output matrix of `dtype`."""
    if state.is_float32:  # `state` comes from a nested union.
        if weight == 1:
            return state
        if state.weight != 1 or dtype != "float32":
            raise UnsupportedModelError("nested weights round float32 more than once")
    if dtype == "float32":
        return replace(state, weight=float(np.float32(weight)), is_float32=True)
    return replace(state, weight=state.weight * weight)


def _import_union(union: Any) -> TextVectorize:
    operators: list[TextVectorize] = []
    states: list[VectorizerState] = []
    dtypes = []
    for name, transformer in union.transformer_list:
        if isinstance(transformer, str) and transformer == "drop":
            continue
        steps = flatten_steps([transformer])
        operator, n_steps = _import_text_steps(steps)
        weight = (union.transformer_weights or {}).get(name, 1)
        if n_steps < len(steps) or type(weight) not in (int, float):
            raise UnsupportedModelError(f"{name} has extra steps or a NumPy weight")
        operators.append(operator)
        states += (
            _apply_union_weight(s, weight, operator.dtype) for s in operator.vectorizers
        )
        dtypes.append((np.ones(1, operator.dtype) * weight).dtype)
    if len({(op.encoding, op.decode_error) for op in operators}) != 1:
        raise UnsupportedModelError(
            "the vectorizers differ in encoding or decode_error"
        )
    return replace(
        operators[0],
        vectorizers=tuple(states),
        dtype=np.result_type(*dtypes).name,
        estimator_name=type(union).__name__,
    )


def _verify(
    operator: TextVectorize, vectorizer: Any, transformer: Any
) -> TextVectorize:
    """Compare `operator` with scikit-learn on probe documents, to detect changes."""
    terms = list(islice(vectorizer.vocabulary_, 12))
    documents = [" ".join(terms + terms[:3]).upper(), " ".join([*terms, _PROBE_TEXT])]
    reference: Any = object.__new__(
        get_sklearn_class(vectorizer) or text.CountVectorizer
    )
    vars(reference).update(vars(vectorizer))
    try:
        with suppress_warnings():
            expected = reference.transform(documents)
            expected = transformer.transform(expected) if transformer else expected
        actual = operator.transform(documents)
    except Exception as error:
        raise UnsupportedModelError("transform fails on probe documents") from error
    if not (
        np.array_equal(actual.indices, expected.indices)
        and np.allclose(actual.data, expected.data, rtol=1e-5, atol=0)
    ):
        raise UnsupportedModelError("transform differs from the compiled vectorizer")
    return operator
