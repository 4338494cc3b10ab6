"""The operators that convert the caller's X to the models' input matrix."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from sklearn.utils import check_array as check_sklearn_array

from ovx._inputs.batch import InputBatch, create_python_batch, get_float_dtype
from ovx._inputs.containers import get_arrow_source, is_sized_frame, to_indexable
from ovx._inputs.estimator_input import adapt_booster_input
from ovx._inputs.feature_names import FeatureNameValidator
from ovx._inputs.numeric import create_numeric_batch
from ovx._inputs.vectors import stack_vector_column
from ovx._ir.errors import check_array
from ovx._ir.lowering import LoweringContext
from ovx._ir.node import Node, Operator
from ovx._kernels.dispatch import FLOAT64, get_kernel_module
from ovx._runtime.cost_model import SCORE_SECONDS, CostEstimate
from ovx._runtime.plan import ChunkSource, PlanNode

DENSE_INPUT_REQUIRED = (
    "Sparse data was passed for X, but dense data is required. Use '.toarray()'."
)


@dataclass(frozen=True, eq=False)
class Source(Operator):
    """The caller's X."""

    output_kind = "container"

    def infer_column_count(self, *inputs: Node) -> None:
        return None


@dataclass(frozen=True, eq=False)
class PythonTransform(Operator):
    """A fitted transformer that runs through its own `transform`."""

    input_kind = output_kind = "container"
    requires_python = True

    transformer: Any

    def infer_column_count(self, *inputs: Node) -> None:
        return None

    def transform(self, X: Any) -> Any:
        return self.transformer.transform(X)


@dataclass(frozen=True, eq=False)
class Input(Operator):
    """Validates a container against the fitted schema, and converts it to a matrix."""

    input_kind = "container"

    estimator_name: str = ""  # for error messages
    n_features: int | None = None
    feature_names: np.ndarray | None = None
    # Whether to validate input for Python estimators too, and not only for kernels.
    validates_python_input: bool = True
    drops_feature_names: bool = False  # the Python estimators were fitted on arrays
    normalizes_feature_names: bool = False  # Boosters replace spaces in names.
    sparse_input_error: str | None = None  # the message, if X must be dense

    def __post_init__(self) -> None:
        if self.feature_names is not None:
            shape = (self.n_features or 0,)
            check_array("feature_names", self.feature_names, shape, "O")

    def infer_column_count(self, *inputs: Node) -> int | None:
        return self.n_features

    @cached_property
    def validator(self) -> FeatureNameValidator:
        return FeatureNameValidator(
            self.estimator_name,
            self.n_features,
            self.feature_names,
            self.normalizes_feature_names,
        )

    def lower(self, context: LoweringContext, node: Node) -> PlanNode:
        """Read X as finite scores. A model reads X through `ModelInput` instead."""
        if context.signature.is_sparse:
            raise TypeError(DENSE_INPUT_REQUIRED)
        assert self.n_features
        dtype = get_float_dtype(context.signature.dtype)
        compute_dtype = FLOAT64 if context.use_float64 else dtype
        stage_class = get_kernel_module(compute_dtype).DenseInputStage
        return PlanNode(
            partial(stage_class, self.n_features, require_finite=True),
            (),
            self.n_features,
            compute_dtype,
            dtype,
            CostEstimate(0, SCORE_SECONDS / 2),
            ChunkSource(),
        )

    def create_numeric_batch(
        self, X: Any, n_jobs: int | None, accepts_csr: bool
    ) -> InputBatch:
        error = self.sparse_input_error
        batch = create_numeric_batch(X, n_jobs, accepts_csr and not error)
        assert batch.numeric
        if not self.validator.is_exact_match(batch.X, batch.numeric.n_features):
            self.validator.check(batch.X)
        if error and batch.numeric.signature.is_sparse:
            raise (TypeError if error == DENSE_INPUT_REQUIRED else ValueError)(error)
        return batch

    def create_python_batch(self, X: Any, n_jobs: int | None) -> InputBatch:
        has_names, is_tabular = self.feature_names is not None, bool(self.n_features)
        if has_names and is_sized_frame(X):
            X = to_indexable(X, "X")  # so scikit-learn can validate the column names
        if is_tabular and not is_sized_frame(X) and get_arrow_source(X) is not None:
            X = stack_vector_column(X)
        if self.validates_python_input:
            self.validator.check(X)
        if self.normalizes_feature_names:
            X = adapt_booster_input(X, has_names)
        if self.drops_feature_names and is_sized_frame(X):
            X = check_sklearn_array(X, accept_sparse=True, ensure_all_finite=False)
        elif is_tabular and isinstance(X, list):
            with suppress(ValueError):  # convert once, and not once per estimator
                X = array if (array := np.asarray(X)).dtype.kind in "biuf" else X
        return create_python_batch(X, n_jobs)


def create_input(n_features: int | None = None) -> Node:
    """Return a placeholder `Input` node. `Graph.create` sets its schema."""
    return Input(n_features=n_features)(Source()())
