"""Converting fitted estimators to graphs.

Only this package reads the attributes of third-party models. Each model family
has one module, which registers its importer when it is imported below. In addition:

- `registry` finds the importer of an estimator.
- `classifier` imports a top-level classifier, and `binary_estimators` the binary models
  of a meta-estimator.
- `verification` compares either result with the model's own methods.
- `fallback` calls those methods, for a model that cannot be imported.
"""

from ovx._importers import (  # noqa: F401
    calibration,
    classifier_chain,
    lightgbm,
    linear,
    mlp,
    multioutput,
    naive_bayes,
    pca,
    pipeline,
    scalers,
    sklearn_trees,
    svm,
    xgboost,
)
