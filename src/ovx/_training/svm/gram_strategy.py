"""The cost model that chooses how the problems of a kernel SVM are fitted.

**The source** of kernel values is the fastest of three that fits in `working_memory`:
libsvm, one shared Gram matrix, or one Gram matrix per problem. libsvm computes one
value at a time, but only about one row of values per support vector. Matrix products
are much faster per value, but compute all values. The number of support vectors is
estimated by fitting up to four problems on a twelfth of their rows (at least 128), and
scaling by the square root of the size ratio.

**The backend** is the thread pool, which runs while the caller holds the lock on
libsvm's random state. Fits that use this state (`probability=True`), or that are
GIL-bound, run on processes if their estimated total time exceeds
`_MIN_PROCESS_SECONDS`, and serially otherwise.

Costs are estimated and never measured, and memory is counted for all cores, so the
choice is the same in every run and for any `n_jobs`.
"""

from dataclasses import dataclass
from typing import Any, Literal, Self

import joblib
import numpy as np
import scipy.sparse as sp
from sklearn import clone, config_context, get_config

from ovx._inputs.array import drop_empty_columns
from ovx._training.clone_fitter import CloneFitter
from ovx._training.svm.gram_matrix import MAX_SPARSE_DENSITY, TILE_SIZE
from ovx._utils.warning_filters import suppress_warnings

# Single-core timings.
_FIT_OVERHEAD_SECONDS = 4e-4  # Python overhead per fit, with the GIL held
_SOLVER_SECONDS = 8e-9  # libsvm's solver time per requested kernel value
_GATHER_SECONDS = 5e-9  # time per value to read the shared matrix and apply the kernel
_COPY_SECONDS = 2e-9  # time per entry of X to compute variance and support vectors
_PAGE_FAULT_SECONDS = 12e-9  # first-write time per value: 0.4 ns, up to 16 ns in a VM
_SPARSE_SETUP_SECONDS = 1e-3  # SciPy call overhead per Gram matrix
_MIN_PROCESS_SECONDS = 2.0  # the minimum total time that amortizes process startup

_N_PLATT_FITS = 5  # `probability=True` costs about 5 times a single fit
# The probe fit subsamples with the largest stride that retains `_MIN_PROBE_ROWS` rows.
_MAX_PROBE_STRIDE, _MIN_PROBE_ROWS = 12, 128

KernelSource = Literal["libsvm", "shared", "per_problem"]
Backend = Literal["threads", "processes", "serial"]


@dataclass(frozen=True)
class GramStrategy:
    """The source of the kernel values, and the backend that runs the fits."""

    source: KernelSource
    backend: Backend


@dataclass(frozen=True)
class _KernelCostModel:
    """The cost of computing kernel values for one X."""

    libsvm_seconds: float  # time per kernel value in libsvm
    gram_seconds: float  # time per Gram matrix entry, including the mirrored half
    setup_seconds: float  # fixed overhead per Gram matrix
    row_bytes: float  # bytes per row in `compute_gram_matrix`'s copies of X

    @classmethod
    def from_data(cls, X: Any, kernel: str) -> Self:
        """Sum the overhead, kernel function and inner product costs per value."""
        n_rows, n_features = X.shape
        kernel_cost = 1e-9 * {"linear": 0, "poly": 2, "rbf": 6, "sigmoid": 12}[kernel]
        libsvm, gram = 6e-9 + kernel_cost, 2e-9 + kernel_cost / 3
        if not sp.issparse(X):
            libsvm, gram = libsvm + 1e-10 * n_features, gram + 1.5e-11 * n_features
            return cls(libsvm, gram, 5e-5, 8 * n_features)
        densities = np.bincount(drop_empty_columns(X)[0].indices) / n_rows
        is_dense = densities > MAX_SPARSE_DENSITY
        n_dense, n_matches = is_dense.sum(), np.square(densities[~is_dense]).sum()
        return cls(
            libsvm + 3e-9 * X.nnz / n_rows,
            gram + 1e-9 + 1.5e-11 * n_dense + 5e-9 * n_matches,
            _SPARSE_SETUP_SECONDS,
            8 * n_dense + 40 * X.nnz / n_rows,
        )

    def estimate_gram_seconds(self, n_rows: Any) -> Any:
        n_columns = n_rows + np.minimum(n_rows, TILE_SIZE)  # diagonal tiles count twice
        return self.setup_seconds + self.gram_seconds * n_rows * n_columns

    def estimate_gram_bytes(self, n_rows: float) -> float:
        return n_rows * (8 * n_rows + self.row_bytes)


def _estimate_support_fraction(fitter: CloneFitter, index: int) -> float:
    """Estimate the fraction of support vectors in problem `index` from a subsample."""
    rows, y = fitter.problems.get_problem(index)
    rows = np.arange(len(y)) if rows is None else rows
    if (has_weight := fitter.params.has_weight) is not None:
        rows, y = rows[has_weight[rows]], y[has_weight[rows]]
    positives, negatives = rows[y == 1], rows[y != 1]
    if not (len(positives) and len(negatives)):
        return 0.0
    if fitter.estimator.nu:
        return fitter.estimator.nu  # the lower bound for NuSVC
    stride = min(_MAX_PROBE_STRIDE, max(1, len(rows) // _MIN_PROBE_ROWS))
    sample = np.concatenate((positives := positives[::stride], negatives[::stride]))
    probe = clone(fitter.estimator)
    vars(probe).update(probability=False, verbose=False, class_weight=None)
    vars(probe).update(random_state=0, max_iter=len(sample))
    with suppress_warnings(), config_context(skip_parameter_validation=True):
        try:
            probe.fit(fitter.X[sample], np.arange(len(sample)) < len(positives))
        except ValueError:  # The full fit reports the error with the problem's name.
            return 0.0
    # The support vector count is O(1) on separable data, and O(n_rows) on noisy data.
    return len(probe.support_) * stride**0.5 / len(rows)


def _estimate_kernel_evaluations(fitter: CloneFitter, sizes: np.ndarray) -> float:
    """Estimate libsvm's kernel evaluation count for problems of `sizes` rows."""
    n_probes = min(4, 1 + len(sizes) // 8)  # evenly spaced problems
    indices = [(2 * k + 1) * len(sizes) // (2 * n_probes) for k in range(n_probes)]
    fractions = [_estimate_support_fraction(fitter, index) for index in indices]
    n_support = np.mean(fractions) * sizes
    if fitter.estimator.max_iter >= 0:
        n_support = np.minimum(n_support, 2 * fitter.estimator.max_iter)
    return float(n_support @ sizes)


def _uses_random_state(svm: Any) -> bool:
    """Whether `svm` uses Platt scaling, the only user of libsvm's random state."""
    return getattr(svm, "probability", False) not in (False, "deprecated")


def _select_backend(
    fitter: CloneFitter, nogil_seconds: float, allows_processes: bool = True
) -> Backend:
    """Select the backend for fits that release the GIL for `nogil_seconds` in total."""
    gil_seconds = _FIT_OVERHEAD_SECONDS * len(fitter.problems)
    if nogil_seconds > gil_seconds and not _uses_random_state(fitter.estimator):
        return "threads"
    is_long = nogil_seconds + gil_seconds > _MIN_PROCESS_SECONDS
    return "processes" if allows_processes and is_long else "serial"


def select_gram_strategy(fitter: CloneFitter, n_workers: int = 1) -> GramStrategy:
    """Select the fastest strategy that fits in `working_memory`.

    On a cluster, each of `n_workers` computes a separate copy of a shared matrix.
    """
    svm, problems, n_rows = fitter.estimator, fitter.problems, fitter.problems.n_rows
    sizes = np.full(len(problems), float(n_rows))
    if problems.has_row_subsets:
        sizes[:] = [len(problems.get_problem(i)[1]) for i in range(len(problems))]
    n_values = float(sizes @ sizes)
    n_fits = _N_PLATT_FITS if _uses_random_state(svm) else 1
    if callable(svm.kernel) or fitter.is_pairwise:
        # Sharing adds no memory: each fit would compute a matrix of the same size.
        is_shared = callable(svm.kernel) and not problems.has_row_subsets
        backend = _select_backend(fitter, n_fits * _SOLVER_SECONDS * n_values)
        return GramStrategy("shared" if is_shared else "libsvm", backend)

    cost_model = _KernelCostModel.from_data(fitter.X, svm.kernel)
    n_evaluations = n_fits * _estimate_kernel_evaluations(fitter, sizes)
    # The time excluding kernel evaluation. `X.size` counts the stored entries.
    fit_seconds = _SOLVER_SECONDS * n_evaluations
    fit_seconds += _COPY_SECONDS * fitter.X.size / n_rows * sizes.sum()
    libsvm_seconds = fit_seconds + cost_model.libsvm_seconds * n_evaluations
    backend = _select_backend(fitter, libsvm_seconds)
    costs = {GramStrategy("libsvm", backend): libsvm_seconds}
    # Each core, regardless of `n_jobs`, can hold up to four tiles.
    n_cores = joblib.cpu_count()
    free_bytes = get_config()["working_memory"] * 2**20
    free_bytes -= n_cores * 32 * min(TILE_SIZE, n_rows) ** 2
    n_concurrent_fits = min(n_cores, len(problems))
    if problems.has_row_subsets:
        free_bytes -= n_concurrent_fits * cost_model.estimate_gram_bytes(sizes.max())
        if free_bytes >= 0:
            seconds = fit_seconds + cost_model.estimate_gram_seconds(sizes).sum()
            backend = _select_backend(fitter, seconds)
            costs[GramStrategy("per_problem", backend)] = seconds
        fit_seconds += _GATHER_SECONDS * n_values
    if (gram_bytes := cost_model.estimate_gram_bytes(n_rows)) <= free_bytes:
        # Processes memory-map a second copy of the matrix.
        backend = _select_backend(fitter, fit_seconds, 2 * gram_bytes <= free_bytes)
        if backend == "serial" and libsvm_seconds > _MIN_PROCESS_SECONDS:
            fit_seconds *= n_concurrent_fits  # the alternatives run in parallel
        seconds = cost_model.estimate_gram_seconds(n_rows)
        seconds += _PAGE_FAULT_SECONDS * n_rows**2
        costs[GramStrategy("shared", backend)] = fit_seconds + n_workers * seconds
    return min(costs, key=costs.__getitem__)
