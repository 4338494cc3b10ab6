"""The interface between `Trainer` and the fitters."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from ovx._training.backends import BatchCallback
from ovx._training.fit_params import FitParams
from ovx._training.problems import BinaryProblemSet
from ovx._training.pruning import WeightPruner


@dataclass(eq=False, repr=False)
class BaseFitter(ABC):
    """Fits `estimator` on `problems`. Subclasses convert `X` in `__post_init__`."""

    estimator: Any
    X: Any
    problems: BinaryProblemSet
    params: FitParams
    pruner: WeightPruner | None
    n_jobs: int | None

    @abstractmethod
    def __post_init__(self) -> None: ...

    @abstractmethod
    def fit_all(self, callback: BatchCallback) -> None:
        """Fit all problems, and pass each batch of models to `callback`."""
