"""The graph of one classifier: its outputs, and the nodes that prepare its input."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import takewhile
from typing import Any, Self

from ovx._inputs.array import copy_input, materialize, validate_sparse
from ovx._inputs.batch import InputBatch, cast_batch
from ovx._inputs.containers import is_sized_frame
from ovx._inputs.estimator_input import adapt_input
from ovx._ir.errors import check_column_count, check_value
from ovx._ir.node import Node, Operator, replace_node, sort_nodes
from ovx._ir.operators.input import Input, PythonTransform, Source
from ovx._ir.operators.model import ModelOperator
from ovx._ir.operators.python_call import PythonModel
from ovx._ir.operators.scaling import split_feature_transforms
from ovx._ir.operators.text import TextVectorize
from ovx._ir.operators.tree_ensemble import TreeEnsemble, TreeInputPolicy
from ovx._ir.outputs import ClassifierOutputs
from ovx._kernels.dispatch import FLOAT32, FLOAT64
from ovx._utils.estimator_side_effects import can_mutate_input

# An operator that transforms the container of a whole batch.
BatchTransform = PythonTransform | TextVectorize


def is_input_matrix(features: Node) -> bool:
    """Whether `features` is X, possibly scaled, and not the output of a model."""
    matrix, _ = split_feature_transforms(features)
    return isinstance(matrix.operator, Input)


def find_input_models(nodes: Sequence[Node]) -> list[Node]:
    """Return the model nodes among `nodes` that read X, and no other model."""
    return [
        node
        for node in nodes
        if isinstance(node.operator, ModelOperator) and is_input_matrix(node.inputs[0])
    ]


def find_input(nodes: Sequence[Node]) -> Node:
    inputs = [node for node in nodes if isinstance(node.operator, Input)]
    check_value("the number of inputs", len(inputs), len(inputs) == 1)
    return inputs[0]


@dataclass(frozen=True, eq=False)
class Graph:
    """`outputs` and their ancestors, which include exactly one `Input`."""

    outputs: ClassifierOutputs

    def __post_init__(self) -> None:
        n_features = self.schema.n_features or 0
        for model in self._input_models:
            check_column_count("X", n_features, model.n_features)

    @classmethod
    def create(
        cls,
        outputs: ClassifierOutputs,
        transforms: Sequence[BatchTransform] = (),
        **schema: Any,
    ) -> Self:
        """Return the graph in which X passes through `transforms` first.

        `schema` sets fields of the `Input`. The models determine its `n_features`.
        """
        nodes = sort_nodes(outputs)
        old_input, container = find_input(nodes), Source()()
        for transform in transforms:
            container = transform(container)
        for model in find_input_models(nodes)[:1]:
            schema["n_features"] = model.operator.n_features  # type: ignore[attr-defined]
        new_input = replace(old_input.operator, **schema)(container)
        return cls(ClassifierOutputs(*replace_node(outputs, old_input, new_input)))

    def prepend_transforms(self, transforms: Sequence[BatchTransform]) -> Self:
        if not transforms:
            return self
        return self.create(self.outputs, (*transforms, *self.transforms))

    @cached_property
    def nodes(self) -> list[Node]:
        return sort_nodes(self.outputs)

    def find_operators(self, cls: Any) -> list[Any]:
        """Return the operators that are instances of `cls`, in topological order."""
        return [node.operator for node in self.nodes if isinstance(node.operator, cls)]

    @cached_property
    def schema(self) -> Input:
        operator: Operator = find_input(self.nodes).operator
        assert isinstance(operator, Input)
        return operator

    @cached_property
    def transforms(self) -> list[BatchTransform]:
        return self.find_operators(BatchTransform)

    @cached_property
    def requires_python(self) -> bool:
        return any(node.operator.requires_python for node in self.nodes)

    @cached_property
    def fused_text_transform(self) -> TextVectorize | None:
        """The last transform, if a vectorizer whose output needs no validation."""
        transform = self.transforms[-1] if self.transforms else None
        schema = self.schema
        if (
            isinstance(transform, TextVectorize)
            and schema.n_features in (None, transform.n_features)
            and schema.feature_names is None
            and not schema.sparse_input_error
        ):
            return transform
        return None

    def prepare_input(self, X: Any, n_jobs: int | None) -> InputBatch:
        """Transform and validate `X`, for the plans of this graph."""
        is_numeric = bool(self._input_models)
        if text := self.fused_text_transform:
            X = self._transform(self.transforms[:-1], X)
            return text.create_batch(X, is_numeric, n_jobs)
        X = self._transform(self.transforms, materialize(X))
        if not is_numeric:
            X = adapt_input(self._python_model.get_prototype(), X)
            return self.schema.create_python_batch(X, n_jobs)
        accepts_csr, rounds_integers = self._input_policy
        batch = self.schema.create_numeric_batch(X, n_jobs, accepts_csr)
        assert batch.numeric
        if rounds_integers and batch.numeric.signature.dtype.kind in "iu":
            return cast_batch(batch, FLOAT64 if is_sized_frame(batch.X) else FLOAT32)
        return batch

    def _transform(self, transforms: Sequence[BatchTransform], X: Any) -> Any:
        if transforms:
            first_step = getattr(transforms[0], "transformer", transforms[0])
            X = adapt_input(first_step, validate_sparse(materialize(X)))
            X = copy_input(X) if self._can_mutate_input else X
        for transform in transforms:
            X = transform.transform(X)
        return X

    @cached_property
    def _input_models(self) -> list[Any]:
        return [node.operator for node in find_input_models(self.nodes)]

    @cached_property
    def _python_model(self) -> PythonModel:
        return self.find_operators(PythonModel)[0]

    @cached_property
    def _input_policy(self) -> tuple[bool, bool]:
        """Whether all models read implicit CSR entries as 0, and all round integers."""
        policies = [
            model.policy if isinstance(model, TreeEnsemble) else TreeInputPolicy()
            for model in self._input_models
        ]
        accepts_csr = not any(policy.is_absent_missing for policy in policies)
        return accepts_csr, all(policy.rounds_integers for policy in policies)

    @cached_property
    def _can_mutate_input(self) -> bool:
        """Whether a step before the first vectorizer, which copies, can mutate X."""
        steps: Any = takewhile(lambda op: op.requires_python, self.transforms)
        return any(can_mutate_input(step.transformer) for step in steps)
