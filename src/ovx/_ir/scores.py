"""The scores of binary models, from which the outputs of a classifier are built."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from ovx._ir.errors import UnsupportedModelError
from ovx._ir.node import Node, Operator, replace_node
from ovx._ir.operators.activations import (
    Affine,
    CastToFloat64,
    Normalize,
    NormalizedSigmoid,
    Sigmoid,
    Softmax,
)
from ovx._ir.operators.columns import (
    ColumnStacker,
    Mean,
    get_column_count,
    override_columns,
)
from ovx._ir.operators.model import Constant
from ovx._ir.operators.python_call import PythonCall
from ovx._utils.constant_model import CONSTANT_DECISION_VALUE

_CLIP_TO_UNIT_INTERVAL = Affine(low=0.0, high=1.0)


@dataclass(frozen=True, eq=False)
class Scores:
    """Nodes with one column for each binary model, or for each class.

    A constant model's raw score is its sign (-1, 0 or 1) times an extreme value.
    """

    raw: Node | None  # thresholded score; None if the probability is thresholded
    probabilities: Node | None = None
    decision_threshold: Any = 0.0  # a number, or one for each column
    # Whether `decision_function`, or the `predict` of a regressor, returns `raw`.
    has_decision_values: bool = True
    is_threshold_inclusive: bool = False  # the models predict 1 at the threshold
    has_shared_activation: bool = True  # All columns use the same activation.
    python_decisions: Node | None = None  # set if `predict` is not a threshold on `raw`
    constant_signs: Mapping[int, int] = field(default_factory=dict)

    @classmethod
    def stack(cls, models: Sequence["Scores | int"]) -> "Scores":
        """Concatenate the scores of binary models. An int is a constant's sign."""
        signs = {i: model for i, model in enumerate(models) if isinstance(model, int)}
        nonconstant_models = [model for model in models if isinstance(model, Scores)]
        if not nonconstant_models:
            raise UnsupportedModelError("the models are constant")
        if len({model._get_signature() for model in nonconstant_models}) > 1:
            raise UnsupportedModelError("the models have different score signatures")
        first, stacker = nonconstant_models[0], ColumnStacker()
        constants = {index: Constant(sign)() for index, sign in signs.items()}

        def stack_field(name: str) -> Node | None:
            nodes = (constants.get(i) or getattr(m, name) for i, m in enumerate(models))
            return getattr(first, name) and stacker.stack(list(nodes))

        raw, probabilities = stack_field("raw"), stack_field("probabilities")
        return replace(
            first, raw=raw, probabilities=probabilities, constant_signs=signs
        )

    def _get_signature(self) -> tuple[Any, ...]:
        return (
            self.raw is None,
            self.probabilities is None,
            self.decision_threshold,
            self.has_decision_values,
            self.is_threshold_inclusive,
            self.has_shared_activation,
        )

    @property
    def nodes(self) -> list[Node | None]:
        return [self.raw, self.probabilities, self.python_decisions]

    def with_nodes(self, nodes: Sequence[Any]) -> Self:
        """Return these scores with the rewritten `nodes`."""
        raw, probabilities, decisions = nodes
        return replace(
            self, raw=raw, probabilities=probabilities, python_decisions=decisions
        )

    def with_raw(
        self, raw: Node, constant_signs: Mapping[int, int] | None = None
    ) -> Self:
        """Return these scores with the activation applied to `raw` instead."""
        scores = self.with_nodes(replace_node(self.nodes, self.get_raw(), raw))
        return replace(scores, constant_signs=constant_signs or {})

    def with_python_probabilities(self, call: PythonCall, features: Node) -> Self:
        """Return these scores, with the probabilities that `call` computes."""
        operator = replace(call, decision_threshold=0.5)
        probabilities = _CLIP_TO_UNIT_INTERVAL(operator(features))
        return replace(self, probabilities=probabilities, has_shared_activation=False)

    def get_raw(self) -> Node:
        if self.raw is None:
            raise UnsupportedModelError("the models have no raw scores")
        return self.raw

    @property
    def n_columns(self) -> int:
        return get_column_count(self.probabilities or self.get_raw())

    def get_probabilities(self, allows_row_scaling: bool = False) -> Node:
        """Return each model's probability. For `allows_row_scaling`, see `Sigmoid`."""
        if (probabilities := self.probabilities) is None:
            raise UnsupportedModelError("the binary models have no probabilities")
        if allows_row_scaling:
            probabilities = self._allow_row_scaling(probabilities)
        constants = {
            index: (sign + 1) / 2
            for index, sign in self.constant_signs.items()
            # A shared activation saturates, but a fitted curve may not reach 0 or 1.
            if not (sign and self.has_shared_activation)
        }
        return override_columns(probabilities, constants)

    @cached_property
    def normalized_probabilities(self) -> Node:
        """The probabilities, scaled to sum to 1 in each row."""
        node = self.probabilities
        is_sigmoid = (
            node and type(node.operator) is Sigmoid and node.inputs[0] is self.raw
        )
        if is_sigmoid and not self.constant_signs:
            return NormalizedSigmoid()(self.get_raw())
        values = self.get_probabilities(allows_row_scaling=True)
        return (
            values if node and type(node.operator) is Softmax else Normalize()(values)
        )

    @cached_property
    def decision_values(self) -> Node:
        """The decision values or regression outputs, and else the probabilities."""
        if not self.has_decision_values:
            return self.get_probabilities()
        return self.override_constants(self.get_raw(), CONSTANT_DECISION_VALUE)

    def get_centered_scores(
        self, constant_value: float = CONSTANT_DECISION_VALUE
    ) -> Node:
        """Return `decision_values` minus the decision threshold."""
        if self.has_decision_values:
            return self.override_constants(self._centered_raw, constant_value)
        scores = Affine(shift=-0.5)(self.get_probabilities())
        return self.override_constants(scores, constant_value)

    @cached_property
    def ranking_keys(self) -> Node:
        """Ordered as `decision_values`, without saturation, with extreme constants."""
        return self.raw or self.override_constants(self.get_probabilities(True), np.inf)

    @cached_property
    def binary_decisions(self) -> Node:
        """Positive where a model predicts 1."""
        if self.python_decisions:
            return self.python_decisions
        if self.raw is None:
            return self.get_centered_scores()
        if self.is_threshold_inclusive:  # Inclusive thresholds imply float64.
            return Affine(shift=np.finfo(np.float64).tiny)(self._centered_raw)
        return self._centered_raw

    @property
    def nan_check_inputs(self) -> list[Node]:
        """The scores to check for NaN, which a Python `predict` would mask."""
        return [self.get_raw()] if self.python_decisions else []

    def override_constants(self, scores: Node, value: float) -> Node:
        """Return `scores`, with `value` times its sign for each constant model."""
        signs = self.constant_signs.items()
        return override_columns(scores, {i: sign and sign * value for i, sign in signs})

    @cached_property
    def _centered_raw(self) -> Node:
        raw, threshold = self.get_raw(), self.decision_threshold
        return Affine(shift=-threshold)(raw) if np.any(threshold) else raw

    def _allow_row_scaling(self, node: Node) -> Node:
        operator = node.operator
        if node is self.raw:
            return node
        if isinstance(operator, Sigmoid | PythonCall):
            return replace(operator, allows_row_scaling=True)(*node.inputs)
        if isinstance(operator, Mean) or _is_python_probability(node):
            return node.with_inputs(list(map(self._allow_row_scaling, node.inputs)))
        return node


def _is_python_probability(node: Node) -> bool:
    return isinstance(node.operator, Affine) and isinstance(
        node.inputs[0].operator, PythonCall
    )


class Activation(NamedTuple):
    """How a family of models computes probabilities from raw scores."""

    operators: tuple[Operator, ...] = ()  # applied in order; empty if no probabilities
    decision_threshold: Any = 0.0
    has_decision_values: bool = True

    def apply(self, raw: Node, **fields: Any) -> Scores:
        """Return the scores of `raw`. `fields` override those of the result."""
        probabilities = None
        for operator in self.operators:
            probabilities = operator(probabilities or raw)
        fields.setdefault("has_decision_values", self.has_decision_values)
        return Scores(raw, probabilities, self.decision_threshold, **fields)


IDENTITY = Activation()
REGRESSION = Activation(decision_threshold=0.5)
SIGMOID = Activation((Sigmoid(),))
SOFTMAX = Activation((Softmax(),))
PROBABILITY = Activation((_CLIP_TO_UNIT_INTERVAL,), 0.5, has_decision_values=False)
HARD_SIGMOID = Activation((Affine(0.5, 0.5, 0.0, 1.0),))  # for modified Huber loss
FLOAT64_HARD_SIGMOID = Activation((*HARD_SIGMOID.operators, CastToFloat64()))
