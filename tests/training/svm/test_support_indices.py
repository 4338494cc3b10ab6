"""SVMs that select kernel values by `support_` handle zero-weight rows."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC, SVR, NuSVC

from ovx import OneVsOneClassifier, OneVsRestClassifier
from tests.helpers import make_multiclass_data
from tests.training.svm.helpers import TOL

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("kernel", ["precomputed", rbf_kernel])
@pytest.mark.parametrize("meta_estimator", [OneVsRestClassifier, OneVsOneClassifier])
@pytest.mark.parametrize(
    ("make_estimator", "fit_method"),
    [
        (SVC, "each"),
        (SVC, "joint"),
        (partial(NuSVC, nu=0.2), "joint"),
        (SVR, "each"),
        (lambda **params: make_pipeline(SVC(**params)), "each"),
        (lambda **params: GridSearchCV(SVC(**params), {}, cv=2), "each"),
    ],
    ids=["each", "joint", "nu", "regressor", "pipeline", "search"],
)
def test_custom_kernel_zero_weight_rows_match_removed_rows(
    make_estimator, fit_method, meta_estimator, kernel
):
    X, y = make_multiclass_data(3, 90)
    weights = np.random.default_rng(0).integers(3, size=90)

    def compute_scores(mask):
        X_train, X_test = X[mask], X
        if kernel == "precomputed":
            X_train, X_test = rbf_kernel(X_train), rbf_kernel(X_test, X_train)
        estimator = make_estimator(kernel=kernel, tol=TOL)
        model = meta_estimator(estimator, fit_method=fit_method)
        model.fit(X_train, y[mask], sample_weight=weights[mask])
        return getattr(model, "decision_function", model.predict)(X_test)

    assert_allclose(
        compute_scores(weights >= 0), compute_scores(weights > 0), atol=1e-5
    )
