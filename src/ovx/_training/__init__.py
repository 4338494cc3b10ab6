"""Training one binary model for each problem of a meta-estimator.

`Trainer` is the entry point. It takes a `BinaryProblemSet`, and selects a fitter by
`fit_method` and the class of the base estimator:

==================  =========================  ====================================
`fit_method`        fitter                     solver
==================  =========================  ====================================
"each"              `CloneFitter`              the `fit` method of each clone
"joint"             `JointLinearFitter`        Newton's method (see `linear`)
"joint"             `KernelSVMFitter`          libsvm on a Gram matrix (see `svm`)
"hard_negatives"    `HardNegativeFitter`       dual coordinate descent (see `linear`)
==================  =========================  ====================================

A fitter is a picklable callable that maps a range of problem indices to their models,
so `backends` can run it serially, on threads, on joblib workers or on a Dask cluster.

Two rules apply to all fitters:

- BLAS is limited to one thread, because the thread pools of NumPy and SciPy would
  otherwise oversubscribe the cores.
- LIBLINEAR and libsvm have one random state per process, so their fits are serialized
  by a lock. Only joint SVM fits that draw no random numbers run concurrently.
"""
