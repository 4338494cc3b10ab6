"""Validation sets for early stopping, converted to each problem's rows and targets."""

import warnings
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import indexable

from ovx._inputs.array import copy_input, materialize, validate_sparse
from ovx._labels.name_matching import format_truncated_list
from ovx._training.problems import BinaryProblemSet
from ovx._utils.constant_model import has_both_classes
from ovx._utils.parameter_routing import (
    get_routed_parameter_name,
    iter_wrapped_estimators,
)
from ovx._utils.sklearn_compat import count_rows, select_indices

# The parameters that specify validation sets in XGBoost, LightGBM and scikit-learn:
# either (X, y) pairs, or X and y separately.
_SET_PARAMETERS = ("eval_set",), ("eval_X", "eval_y"), ("X_val", "y_val")
# Each parameter with a value per validation row, and its equivalent for training rows.
_PER_ROW_PARAMETERS = {
    "sample_weight_val": "sample_weight",
    "sample_weight_eval_set": "sample_weight",
    "eval_sample_weight": "sample_weight",
    "base_margin_eval_set": "base_margin",
    "eval_init_score": "init_score",
}
_ALL_PARAMETERS = (
    *sum(_SET_PARAMETERS, ()),
    *_PER_ROW_PARAMETERS,
    *_PER_ROW_PARAMETERS.values(),
)


class ValidationSet(NamedTuple):
    X: Any
    Y: Any  # a CSC indicator, with a column for each class or label
    per_row: dict[str, Any]  # weights and initial scores (or None) by parameter name

    def is_usable(self, rows: np.ndarray | None, y: np.ndarray) -> bool:
        """Whether the targets `y` of `rows` include both classes at nonzero weight."""
        for name, values in self.per_row.items():
            if _PER_ROW_PARAMETERS[name] == "sample_weight" and values is not None:
                y = y[_select_rows(values, rows) != 0]
                break
        return has_both_classes(y)


@dataclass
class ValidationSets:
    """The validation sets in the arguments of one `fit` or `partial_fit` call."""

    keys: dict[str, str]  # the routed keyword of each parameter that was passed
    set_parameters: tuple[str, ...]  # the element of `_SET_PARAMETERS` in use
    sets: list[ValidationSet]
    is_single_set: bool  # whether X and y were passed directly, and not in tuples
    problem_sets: tuple[BinaryProblemSet, ...] = ()  # the problems on each set's rows

    @classmethod
    def from_kwargs(
        cls, kwargs: dict[str, Any], estimator: Any, method: str, encode: Callable
    ) -> Self | None:
        """Parse the sets in `kwargs`, if any. `encode` converts targets to a `Y`."""
        keys = {
            name: key
            for name in _ALL_PARAMETERS
            if (key := get_routed_parameter_name(estimator, method, name))
            and kwargs.get(key) is not None
        }
        names = next((p for p in _SET_PARAMETERS if keys.keys() >= set(p)), None)
        if names is None:
            return None
        arguments, sets = {name: kwargs[key] for name, key in keys.items()}, []
        for set_index, (X, y) in enumerate(_parse_pairs(arguments, names)):
            per_row = {
                name: _parse_per_row_values(name, arguments[name], set_index)
                for name in _PER_ROW_PARAMETERS
                if name in arguments
            }
            sets.append(_validate_set(names[0], X, encode(y), per_row))
        return cls(keys, names, sets, not isinstance(arguments[names[0]], tuple))

    @property
    def per_problem_keys(self) -> list[str]:
        """The keywords that `build_kwargs` sets."""
        names = *self.set_parameters, *_PER_ROW_PARAMETERS
        return [self.keys[name] for name in names if name in self.keys]

    def bind_problems(self, problems: BinaryProblemSet) -> Self:
        """Return a copy whose `problem_sets` are `problems` on each set's rows."""
        problem_sets = tuple(problems.with_targets(data.Y) for data in self.sets)
        return replace(self, problem_sets=problem_sets)

    def warn_unusable(
        self, problems: BinaryProblemSet, constant_indices: Container[int]
    ) -> None:
        """Warn about the non-constant `problems` for which a set lacks a class."""
        pairs = [(data, problems.with_targets(data.Y)) for data in self.sets]
        if names := [
            problems.get_name(i)
            for i in range(len(problems))
            if i not in constant_indices
            and not all(data.is_usable(*p.get_problem(i)) for data, p in pairs)
        ]:
            warnings.warn(
                "A validation set lacks positive or negative rows for "
                f"{format_truncated_list(names)}. These models were validated on their "
                "training rows, and may not stop early.",
                stacklevel=3,
            )

    def build_kwargs(
        self, index: int, estimator: Any, X: Any, y: np.ndarray, kwargs: dict[str, Any]
    ) -> dict[str, Any]:
        """Return the validation arguments of problem `index`, in the input format.

        `X`, `y` and `kwargs` are the problem's training arguments. They replace a set
        that lacks a class: such a set would stop the training at a random iteration,
        and boosters with early stopping require a validation set.
        """
        subsets = []
        for data, problems in zip(self.sets, self.problem_sets, strict=True):
            rows, y_val = problems.get_problem(index)
            if data.is_usable(rows, y_val):
                per_row = {k: _select_rows(v, rows) for k, v in data.per_row.items()}
                subsets.append((_select_rows(data.X, rows), y_val, per_row))
            else:
                keys = {k: self.keys.get(_PER_ROW_PARAMETERS[k]) for k in data.per_row}
                per_row = {k: kwargs.get(key or "") for k, key in keys.items()}
                subsets.append((self._transform_train_X(estimator, X, y), y, per_row))
        arguments: dict[str, Any] = {}
        for name in _PER_ROW_PARAMETERS.keys() & self.keys:
            values = [per_row[name] for *_, per_row in subsets]
            arguments[name] = values[0] if name == "sample_weight_val" else values
        if self.set_parameters == ("eval_set",):
            arguments["eval_set"] = [subset[:2] for subset in subsets]
        else:
            for position, name in enumerate(self.set_parameters):
                arrays = tuple(subset[position] for subset in subsets)
                arguments[name] = arrays[0] if self.is_single_set else arrays
        return {self.keys[name]: value for name, value in arguments.items()}

    def _transform_train_X(self, estimator: Any, X: Any, y: np.ndarray) -> Any:
        """Apply the pipeline steps that `estimator` skips for a validation X."""
        name = self.set_parameters[0]
        for step in iter_wrapped_estimators(estimator):
            has_transformers = isinstance(step, Pipeline) and len(step) > 1
            if has_transformers and name not in (step.transform_input or ()):
                X = clone(step[:-1]).fit_transform(copy_input(X), y)
        return X


def _parse_pairs(arguments: dict[str, Any], names: tuple[str, ...]) -> Iterable[Any]:
    """Return the (X, y) pair of each set that is passed in the parameters `names`."""
    if names == ("eval_set",):
        sets = arguments["eval_set"]
        if isinstance(sets, list | tuple) and all(map(_is_pair, sets)):
            return sets
        if _is_pair(sets) and isinstance(sets, tuple):
            return [sets]
        raise ValueError(
            "`eval_set` must be a list of (X, y) pairs, so that y can be converted to "
            f"the targets of each binary model, got {sets!r:.80}."
        )
    X, y = (arguments[name] for name in names)
    if not isinstance(X, tuple):
        return [(X, y)]
    if not isinstance(y, tuple) or len(X) != len(y):
        raise ValueError(
            f"`{names[0]}` is a tuple of length {len(X)}, so `{names[1]}` must be a "
            f"tuple of the same length, got {y!r:.80}."
        )
    return zip(X, y, strict=True)


def _validate_set(name: str, X: Any, Y: Any, per_row: dict[str, Any]) -> ValidationSet:
    X = validate_sparse(materialize(X))
    for parameter, values in {name: X, **per_row}.items():
        if values is not None and count_rows(values) != Y.shape[0]:
            raise ValueError(
                f"`{parameter}` has {count_rows(values)} rows for {Y.shape[0]} "
                "validation targets."
            )
    return ValidationSet(indexable(X)[0], Y, per_row)


def _is_pair(value: Any) -> bool:
    return isinstance(value, list | tuple) and len(value) == 2


def _parse_per_row_values(name: str, values: Any, set_index: int) -> np.ndarray | None:
    """Return the values of the parameter `name` for one set, or None.

    LightGBM also accepts a dict by set index, or a list that omits trailing sets.
    """
    if name != "sample_weight_val":
        if not isinstance(values, list | tuple | dict):
            raise ValueError(
                f"`{name}` must be a list with an array for each validation set, got "
                f"{type(values).__name__}."
            )
        mapping = values if isinstance(values, dict) else dict(enumerate(values))
        values = mapping.get(set_index)
    if _PER_ROW_PARAMETERS[name] == "sample_weight" and np.ndim(values) > 1:
        raise ValueError(
            f"`{name}` must be a 1D array of row weights, got shape {np.shape(values)}."
        )
    return None if values is None else np.asarray(materialize(values))


def _select_rows(values: Any, rows: np.ndarray | None) -> Any:
    return values if rows is None or values is None else select_indices(values, rows)
