"""The interface of the solver modules, for any instruction set and float type."""

from collections.abc import Callable
from typing import Any

from numpy import ndarray

from ovx._kernels.inference import InputStage, KernelModule

class DesignMatrixKernel:
    def __init__(self, input: InputStage) -> None: ...
    def matmul(self, weights: ndarray, out: ndarray) -> None: ...
    def rmatmul(self, factors: ndarray, out: ndarray) -> None: ...

class ConjugateGradientSolver:
    def __init__(
        self,
        design: DesignMatrixKernel,
        state: ndarray,
        hessians: ndarray,
        intercept_map: ndarray,
        intercept_penalty: float,
        feature_scales: ndarray,
        hessian_sums: ndarray,
        tolerances: ndarray,
    ) -> None: ...
    def iterate(self) -> bool: ...

class HardNegativeSolver:
    def __init__(
        self,
        index: tuple[Any, ...],
        sample_weight: ndarray,
        intercept_rate: float,
        check_cancelled: Callable[[], None],
    ) -> None: ...
    def start_problem(
        self, positives: ndarray, positive_cost: float, negative_cost: float, seed: int
    ) -> None: ...
    def run_descent(self, tolerance: float, max_epochs: int) -> tuple[int, float]: ...
    def mine_hard_negatives(
        self, max_count: int, skipped_fraction: float, max_error: float, slack: float
    ) -> float: ...
    def compute_scores(self, rows: ndarray, threshold: float) -> ndarray: ...
    def extract_model(self, threshold: float) -> tuple[ndarray, ndarray, float]: ...

class SolverModule:
    """A compiled module, as `dispatch.get_solver_module` returns it."""

    # These three types are distinct from the inference classes of the same name.
    CheckedCsrMatrix: type[KernelModule.CheckedCsrMatrix]
    CsrInputStage: type[KernelModule.CsrInputStage]
    DenseInputStage: type[KernelModule.DenseInputStage]

    DesignMatrixKernel: type[DesignMatrixKernel]
    ConjugateGradientSolver: type[ConjugateGradientSolver]

    # Only in the float32 modules:
    HardNegativeSolver: type[HardNegativeSolver]
    def sort_by_magnitude(
        self, matrix: KernelModule.CheckedCsrMatrix, start: int, stop: int
    ) -> None: ...
    def run_dual_epoch(
        self,
        loss: int,
        matrix: KernelModule.CheckedCsrMatrix,
        squared_norms: ndarray,
        intercept_rate: float,
        costs: ndarray,
        duals: ndarray,
        weights: ndarray,
        order: ndarray,
    ) -> int: ...

    # Only in the float64 modules:
    def compute_line_derivatives(
        self,
        loss: int,
        costs: ndarray,
        scores: ndarray,
        directions: ndarray,
        step_sizes: ndarray,
    ) -> ndarray: ...
    def apply_step(
        self,
        loss: int,
        costs: ndarray,
        scores: ndarray,
        directions: ndarray,
        step_sizes: ndarray,
        hessians: ndarray,
    ) -> ndarray: ...
    def compute_primal_and_dual(
        self, loss: int, costs: ndarray, duals: ndarray, scores: ndarray
    ) -> ndarray: ...
