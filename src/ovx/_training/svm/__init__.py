"""Fitting `SVC` and `NuSVC` on a precomputed Gram matrix (`fit_method="joint"`).

libsvm remains the solver. `KernelSVMFitter` differs from `CloneFitter` in one step: it
fits each clone with `kernel="precomputed"`, and then restores the kernel, gamma and
support vectors that a fit on X would have produced.

- `gram_matrix` computes the kernel values with matrix products.
- `gram_strategy` chooses the source of the kernel values, and the backend.
- `support_indices` corrects `support_` when some rows have zero weight.
"""
