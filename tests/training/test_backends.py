"""Parallel backends and the progress bar."""

import pytest
from joblib import parallel_config
from numpy.testing import assert_array_equal
from sklearn.linear_model import RidgeClassifier
from sklearn.svm import LinearSVC

from tests.helpers import META_ESTIMATORS, make_multiclass_data, make_seeded_classifier
from tests.training.helpers import stack_weights


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("meta_estimator", META_ESTIMATORS)
def test_fit_seeded_estimator_is_independent_of_backend(meta_estimator):
    # The fits are long enough to overlap, so they would share LIBLINEAR's random state.
    X, y = make_multiclass_data(6, 900, 30)
    estimator = LinearSVC(dual=True, max_iter=30, random_state=0)
    model = make_seeded_classifier(meta_estimator, estimator)
    expected = stack_weights(model.fit(X, y))
    for backend in "loky", "threading":
        with parallel_config(backend):
            model.set_params(n_jobs=2).fit(X, y)
        assert_array_equal(stack_weights(model), expected, err_msg=backend)


@pytest.mark.parametrize("fit_method", ["each", "joint"])
@pytest.mark.parametrize("meta_estimator", META_ESTIMATORS)
def test_progress_bar_when_verbose_counts_all_models(
    meta_estimator, fit_method, capsys
):
    X, y = make_multiclass_data()
    model = meta_estimator(RidgeClassifier(), fit_method=fit_method).fit(X, y)
    assert capsys.readouterr() == ("", "")
    n_models = len(model.set_params(verbose=1).fit(X, y).estimators_)
    assert f"{n_models}/{n_models}" in capsys.readouterr().err
