"""Fitting or updating one model for each binary problem."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from ovx._labels.name_matching import format_truncated_list
from ovx._training.backends import create_progress_bar
from ovx._training.base_fitter import BaseFitter
from ovx._training.clone_fitter import CloneFitter
from ovx._training.fit_params import FitParams
from ovx._training.linear.hard_negative_fitter import HardNegativeFitter
from ovx._training.linear.joint_fitter import JointLinearFitter
from ovx._training.linear.objective import KERNEL_SVM_NAMES, check_supported_estimator
from ovx._training.problems import BinaryProblemSet, WeightedOneVsRestProblems
from ovx._training.pruning import PruningImpactMonitor, WeightPruner
from ovx._training.svm.kernel_fitter import KernelSVMFitter
from ovx._utils.constant_model import ConstantModel

ModelCallback = Callable[[int, Any], None]  # receives a problem's index and its model


@dataclass(frozen=True)
class Trainer:
    """Trains clones of `estimator`, and passes each to `store(index, model)`."""

    estimator: Any
    X: Any
    params: FitParams
    n_jobs: int | None
    verbose: int
    fold_name: str | None = None  # set if X holds the training rows of one fold
    pruner: WeightPruner | None = None  # if set, `store` receives a `LinearRecord`

    def fit(
        self, problems: BinaryProblemSet, fit_method: str, store: ModelCallback
    ) -> None:
        """Fit a clone, or a `ConstantModel`, for each of `problems`."""
        constants = self._run_fitter(self._create_fitter(problems, fit_method), store)
        if not self.fold_name:  # a fold often has no positives of a rare label
            _warn_constant_labels(problems, constants, self.params)

    def update(
        self, problems: BinaryProblemSet, models: Sequence[Any], store: ModelCallback
    ) -> None:
        """Call `partial_fit` on a copy of each of `models`, or on a clone for None."""
        self._run_fitter(self._create_fitter(problems, "each", models), store)

    def _create_fitter(
        self, problems: BinaryProblemSet, fit_method: str, models: Sequence[Any] = ()
    ) -> BaseFitter:
        arguments = self.X, problems, self.params, self.pruner, self.n_jobs
        if fit_method == "each":
            return CloneFitter(self.estimator, *arguments, models)
        estimator = check_supported_estimator(self.estimator, fit_method)
        if type(estimator).__name__ in KERNEL_SVM_NAMES:
            return KernelSVMFitter(estimator, *arguments)
        cls = JointLinearFitter if fit_method == "joint" else HardNegativeFitter
        return cls(estimator, *arguments)

    def _run_fitter(
        self, fitter: BaseFitter, store: ModelCallback
    ) -> dict[int, int | None]:
        """Run `fitter`, and return the `value` of each constant model by index."""
        constants, monitor = {}, None
        if self.pruner and not self.fold_name:
            monitor = PruningImpactMonitor(self.pruner)
        title = f"Fitting {self.fold_name}" if self.fold_name else "Fitting"
        with create_progress_bar(title, len(fitter.problems), self.verbose) as advance:

            def store_batch(batch: range, models: list[Any]) -> None:
                for index, model in zip(batch, models, strict=True):
                    store(index, model)
                    if isinstance(model, ConstantModel):
                        constants[index] = model.value
                if monitor:
                    monitor.add_models(batch, models)
                advance(len(batch))

            fitter.fit_all(store_batch)
        if monitor:
            monitor.warn_if_excessive()
        if self.params.validation and not self.fold_name:
            self.params.validation.warn_unusable(fitter.problems, constants)
        return constants


def _warn_constant_labels(
    problems: BinaryProblemSet, constants: dict[int, int | None], params: FitParams
) -> None:
    unique_labels = dict.fromkeys(
        problems.get_constant_label(index, value)
        for index, value in sorted(constants.items())
        if value is not None
    )
    if not (labels := [label for label in unique_labels if label is not None]):
        return
    # The first sentence is copied from scikit-learn, because warning filters match it.
    message = f"Label {labels[0]} is present in all training examples"
    if isinstance(problems, WeightedOneVsRestProblems) or params.has_weight is not None:
        message += " of nonzero weight"
    if labels[1:]:
        message += f". The same holds for: {format_truncated_list(labels[1:])}"
    warnings.warn(f"{message}.", stacklevel=3)
