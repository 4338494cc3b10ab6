"""Describing how a model will predict."""

import copy
from typing import Any

from sklearn.feature_extraction.text import CountVectorizer
from sklearn.pipeline import FeatureUnion, Pipeline

from ovx._api.compile import build_compiled_model
from ovx._api.conversion import find_replaceable_vectorizers
from ovx._api.meta_estimators import has_ovx_methods
from ovx._estimators import BaseReductionClassifier
from ovx._estimators.predictor_cache import summarize_estimators
from ovx._importers.registry import has_importer
from ovx._ir.graph import BatchTransform, Graph
from ovx._ir.node import sort_nodes
from ovx._ir.operators.classifier_chain import ChainRecurrence
from ovx._ir.operators.input import PythonTransform
from ovx._ir.operators.model import ModelOperator
from ovx._ir.operators.python_call import PythonCall, PythonModel
from ovx._ir.operators.python_classifier import PythonMethod
from ovx._kernels.dispatch import get_instruction_set
from ovx._predictor.predictor import Predictor
from ovx._text import vectorizers as ovx_text
from ovx._text.analyzer_plan import build_analyzer_plan
from ovx._utils.constant_model import ConstantModel
from ovx._utils.estimator_inspection import flatten_steps, unwrap_frozen
from ovx._utils.thread_limits import get_max_threads
from ovx._utils.traversal import get_subestimators, iter_nested
from ovx._utils.unwrapping import unwrap_estimator

_NOT_FUSED = "but builds its whole matrix at once"
_EXPOSED = (
    "The models are exposed, through `estimators_` or a frozen estimator, so each call "
    "checks them for changes. ovx.compile avoids that cost"
)


class ModelDescription(str):
    """The string that `describe` returns, with its fields as attributes."""

    path: str
    models: str
    threads: int
    instruction_set: str
    reason: str | None
    python_steps: list[str]


def describe(model: Any) -> ModelDescription:
    """Describe the execution path of a fitted model's predictions.

    Parameters
    ----------
    model : estimator
        A fitted ovx classifier, a pipeline or fitted search wrapping one, or a
        `Predictor`.

    Returns
    -------
    str
        A few sentences, with the attributes `path`, `models`, `threads` (the maximum
        for a large batch), `instruction_set`, `reason` (for the generic path, and else
        None) and `python_steps`. `python_steps` lists the class names of the steps
        that run in Python, in execution order.
    """
    steps, classifier = unwrap_estimator(model)
    if not isinstance(classifier, BaseReductionClassifier | Predictor):
        raise TypeError(
            f"{type(classifier).__name__} is not a class of ovx, so it predicts in "
            "Python. `ovx.compile` converts it to a Predictor, which can be described."
        )
    compiled_model = build_compiled_model(classifier)
    graph = compiled_model.graph.prepend_transforms(list(map(PythonTransform, steps)))
    path = "shared steps, then " * compiled_model.has_shared_steps + _get_path(graph)
    is_generic = not graph.find_operators(ModelOperator)
    reason = compiled_model.fallback_reason
    is_serial = any(
        c.requires_serial_execution for c in graph.find_operators(PythonCall)
    )
    is_serial = is_generic and (is_serial or not compiled_model.n_jobs)
    n_threads = 1 if is_serial else get_max_threads(compiled_model.n_jobs)
    summary = f"{compiled_model.n_estimators} x {compiled_model.estimator_repr}"
    sentences = [
        f"{path} path for {summary}, on "
        f"{n_threads} thread{'s' * (n_threads > 1)} with {get_instruction_set()}"
        + (f", because {reason}" if reason else "")
    ]
    python_steps: list[str] = []
    is_fused = bool(
        graph.fused_text_transform and not graph.find_operators(PythonMethod)
    )
    for transform in graph.transforms:
        sentence, step_names = _describe_transform(transform, is_fused)
        sentences.append(sentence)
        python_steps += step_names
    for operator in graph.find_operators(PythonModel)[:1]:
        estimators = getattr(operator, "estimators", [operator.get_prototype()])
        python_steps += dict.fromkeys(
            name
            for estimator in estimators
            if not isinstance(estimator, ConstantModel)
            for name in _get_step_names(estimator)
        )
        if not is_generic:
            sentences.append(
                "Probabilities come from the models' own predict_proba, since they are "
                "no known function of the decision values"
            )
    if has_ovx_methods(classifier) and summarize_estimators(classifier)[2]:  # type: ignore[arg-type]
        sentences.append(_EXPOSED)
    text = ModelDescription(". ".join(sentences))
    text.path, text.models, text.reason = path, compiled_model.estimator_repr, reason
    text.threads, text.instruction_set = n_threads, get_instruction_set()
    text.python_steps = python_steps
    return text


def _get_step_names(estimator: Any) -> list[str]:
    steps = flatten_steps([unwrap_frozen(estimator)])
    return [type(unwrap_frozen(step)).__name__ for step in steps]


def _get_path(graph: Graph) -> str:
    """Return the path of the final model operators, ignoring upstream models."""
    models = [node for node in graph.nodes if isinstance(node.operator, ModelOperator)]
    ancestors = set(sort_nodes(node.inputs[0] for node in models))
    operators: list[Any] = [node.operator for node in models if node not in ancestors]
    paths = sorted({operator.path for operator in operators})
    prefix = "chained " if graph.find_operators(ChainRecurrence) else ""
    return prefix + (" and ".join(paths) or "generic")


def _describe_transform(
    transform: BatchTransform, is_fused: bool
) -> tuple[str, list[str]]:
    """Return a sentence about `transform`, and its entries in `python_steps`."""
    if not isinstance(transform, PythonTransform):
        sentence = f"The text step {transform.estimator_name} is compiled"
        return sentence if is_fused else f"{sentence}, {_NOT_FUSED}", []
    step, name = transform.transformer, type(transform.transformer).__name__
    step_names = _get_step_names(step)
    if has_importer(step):
        return (
            f"{name} runs in Python. ovx.compile compiles it directly before a "
            "compiled model other than trees, unless rounding could change the result"
        ), step_names
    vectorizers = find_replaceable_vectorizers(step)
    are_ovx_classes = all(isinstance(v, ovx_text.CountVectorizer) for v in vectorizers)
    hooks = {build_analyzer_plan(copy.copy(v)).python_step for v in vectorizers} - {
        None
    }
    if not _is_text_only(step):
        sentence = f"{name} runs in Python, since ovx does not compile such a step"
        if vectorizers:
            names = " and ".join(sorted({type(v).__name__ for v in vectorizers}))
            state = "partly compiled" if hooks else "compiled"
            state = state if are_ovx_classes else "not compiled"
            sentence += f". Inside it, {names} is {state}"
        return sentence, step_names
    subject = f"The text step {name} is"
    if not vectorizers:
        return f"{subject} not compiled, since it has custom methods", step_names
    if not are_ovx_classes:
        return (
            f"{subject} not compiled: it is scikit-learn's, which ovx.from_sklearn and "
            "ovx.compile replace"
        ), step_names
    if hooks:
        parameters = " and ".join(sorted(map(str, hooks)))
        return (
            f"{subject} partly compiled: its {parameters} runs in Python, "
            "and it builds its whole matrix at once"
        ), step_names
    return f"{subject} compiled, {_NOT_FUSED}", []


def _is_text_only(step: Any) -> bool:
    """Whether `step` is a vectorizer, or a union or pipeline of only vectorizers."""
    leaves = iter_nested(
        unwrap_frozen(step),
        lambda node: list(map(unwrap_frozen, get_subestimators(node) or ())),
        lambda node: isinstance(node, FeatureUnion | Pipeline),
        leaves_only=True,
    )
    return all(
        leaf in (None, "drop") or isinstance(leaf, CountVectorizer) for leaf in leaves
    )
