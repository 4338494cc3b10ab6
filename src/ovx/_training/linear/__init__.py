"""Solvers that minimize the objective of a scikit-learn linear classifier.

`fit_method="joint"` runs Newton's method on blocks of 16 problems, one in each SIMD
lane, so all share one pass over X. If the lane utilization of a block would be low, its
problems are solved sequentially. Gradients and line searches use float64.

- **Stopping** (`duality_gap`). A problem is converged only when a duality gap proves a
  relative suboptimality of at most 5e-5, or less for ridge and for a smaller `tol`.
- **Newton steps** (`newton_step`) come from float32 conjugate gradients until a
  factorization of the Hessian (`hessian_factorization`) is estimated to be faster.
- **Wide dense data** is projected onto its row space (`row_space`).
- **Initialization** (`dual_coordinate_descent`). SVMs on sparse or wide data start from
  dual coordinate descent. So does logistic regression on sparse rows whose cost times
  squared norm is small, as with TF-IDF.

Blocks are fixed, and run times are estimated from sizes and never measured, so the
results depend neither on the number of threads nor on timing.

`fit_method="hard_negatives"` (`hard_negative_fitter`) replaces this solver with an
approximation for the rare labels.

The modules share these arrays, each with one column per problem:

costs : shape (n_rows, n_lanes)
    The loss weight of each row, signed by its class. It is 0 outside the problem.
scores : shape (n_rows, n_lanes)
    The decision values `X @ w + b`.
hessians : shape (n_rows, n_lanes)
    The second derivative of each row's weighted loss with respect to its score.
weights, gradient, step : shape (n_columns + 1, n_lanes)
    One row per column of the `DesignMatrix`, and a last row for the intercept.
"""
