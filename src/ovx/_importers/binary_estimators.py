"""Importing the binary models of a meta-estimator, compiled where supported."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ovx._importers.fallback import add_python_probabilities, import_as_python_call
from ovx._importers.pipeline import import_siblings, split_shared_steps
from ovx._importers.registry import get_feature_names, import_classifier, require_binary
from ovx._importers.sklearn_trees import has_trees
from ovx._importers.text import import_batch_transforms
from ovx._importers.verification import VerificationError, verify_binary_model
from ovx._ir.errors import UnsupportedModelError
from ovx._ir.graph import BatchTransform, find_input
from ovx._ir.node import Node, sort_nodes
from ovx._ir.operators.input import create_input
from ovx._ir.operators.model import ModelOperator
from ovx._ir.operators.python_call import PythonCall
from ovx._ir.scores import Scores
from ovx._predictor.passes import optimize_imported
from ovx._utils.constant_model import get_first_nonconstant

PRECOMPUTED_KERNEL = "X is a precomputed kernel"
# The kernels evaluate every pairwise multi-layer model. Above this size, a large batch
# is faster in Python, which skips the pairs that cannot change the argmax.
_MAX_PAIRWISE_HIDDEN_COLUMNS = 8192


class ImportedEstimators(NamedTuple):
    """The subgraph that depends only on the binary models."""

    scores: Scores
    feature_names: np.ndarray | None  # feature names of the models, after `transforms`
    transforms: tuple[BatchTransform, ...] = ()  # leading steps shared by all models
    fallback_reason: str | None = None

    @property
    def python_call(self) -> PythonCall | None:
        """The operator of the raw scores, if the models run in Python."""
        operator = self.scores.raw and self.scores.raw.operator
        return operator if isinstance(operator, PythonCall) else None


def import_estimators(
    estimators: Sequence[Any],
    kernel_columns: Sequence[Any] | None = None,
    is_pairwise: bool = False,
    compiles_trees: bool = True,
) -> ImportedEstimators:
    """Import `estimators`. `kernel_columns` index a precomputed kernel per model."""
    trusts_activations = True
    try:
        if kernel_columns is not None:
            raise UnsupportedModelError(PRECOMPUTED_KERNEL)
        if not compiles_trees and has_trees(estimators):
            raise UnsupportedModelError("the batch is too small to recompile the trees")
        return _compile_estimators(estimators, is_pairwise)
    except VerificationError as error:
        reason, trusts_activations = str(error), False
    except UnsupportedModelError as error:
        reason = str(error)
        steps, remainders = split_shared_steps(estimators)
        if steps and kernel_columns is None:
            imported = import_estimators(remainders, None, is_pairwise, compiles_trees)
            transforms = *import_batch_transforms(steps), *imported.transforms
            return imported._replace(transforms=transforms)
    scores = import_as_python_call(
        estimators, create_input(), kernel_columns, trusts_activations
    )
    names = get_feature_names(get_first_nonconstant(estimators))
    return ImportedEstimators(scores, names, fallback_reason=reason)


def import_packed_estimators(
    operator: ModelOperator, estimator: Any, column: int
) -> ImportedEstimators:
    """Import the models packed in `operator`. `estimator` is the model at `column`."""
    imported = require_binary(import_classifier(estimator, create_input()), estimator)
    raw = operator(*imported.get_raw().inputs)
    scores = imported.with_raw(raw, operator.constant_signs)
    verify_binary_model(estimator, imported, scores, column)
    return ImportedEstimators(scores, get_feature_names(estimator))


def import_binary_models(
    estimators: Sequence[Any], features: Node, is_pairwise: bool
) -> list[Scores | int]:
    """Return the arguments of `Scores.stack`."""
    pairs = zip(import_siblings(estimators, features), estimators, strict=True)
    models = [m if isinstance(m, int) else require_binary(m, e) for m, e in pairs]
    if is_pairwise and _count_hidden_columns(models) > _MAX_PAIRWISE_HIDDEN_COLUMNS:
        raise UnsupportedModelError(
            f"the pairs have more than {_MAX_PAIRWISE_HIDDEN_COLUMNS} hidden units"
        )
    return models


def _count_hidden_columns(models: Sequence[Scores | int]) -> int:
    """Estimate the total `n_outputs` of the unshared hidden layers of `models`."""
    if not (scores := [model for model in models if isinstance(model, Scores)]):
        return 0
    shared_nodes = set(sort_nodes(scores[-1].nodes))
    nodes = sort_nodes(scores[0].nodes)
    inputs = (n.inputs[0] for n in nodes if isinstance(n.operator, ModelOperator))
    return len(scores) * sum(
        node.operator.n_outputs
        for node in sort_nodes(inputs)
        if isinstance(node.operator, ModelOperator) and node not in shared_nodes
    )


def _compile_estimators(
    estimators: Sequence[Any], is_pairwise: bool
) -> ImportedEstimators:
    models = import_binary_models(estimators, create_input(), is_pairwise)
    scores = Scores.stack(models)
    scores = scores.with_nodes(optimize_imported(scores.nodes))
    column, model = next((i, m) for i, m in enumerate(models) if isinstance(m, Scores))
    verify_binary_model(estimators[column], model, scores, column)
    if not scores.probabilities:
        features = find_input(sort_nodes(scores.nodes))
        scores = add_python_probabilities(scores, estimators, features)
    return ImportedEstimators(scores, get_feature_names(estimators[column]))
