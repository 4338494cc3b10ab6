"""Tests of `ovx.describe`."""

import pytest
from sklearn.feature_selection import SelectKBest
from sklearn.frozen import FrozenEstimator
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.svm import LinearSVC

import ovx
from tests.helpers import make_multiclass_data


def test_describe_after_refit_reports_current_path():
    X, y = make_multiclass_data()
    model = ovx.OneVsOneClassifier(GaussianNB()).fit(X, y)
    assert "generic path" in ovx.describe(model)
    assert "GaussianNB is not" in ovx.describe(model).reason
    model.set_params(estimator=LinearSVC(), n_jobs=1).fit(X, y)
    assert "linear path for 10 x LinearSVC(), on 1 thread with" in ovx.describe(model)


def test_describe_sklearn_model_raises():
    model = ovx.OneVsOneClassifier(LinearSVC()).fit(*make_multiclass_data(3))
    with pytest.raises(TypeError, match=r"ovx\.compile"):
        ovx.describe(ovx.to_sklearn(model))


@pytest.mark.parametrize(
    ("steps", "expected_model_steps", "expected_predictor_steps"),
    [
        ([LinearSVC()], [], []),
        ([GaussianNB()], ["GaussianNB"], ["GaussianNB"]),
        ([StandardScaler(), LinearSVC()], ["StandardScaler"], []),
        (
            [PolynomialFeatures(), StandardScaler(), GaussianNB()],
            ["PolynomialFeatures", "StandardScaler", "GaussianNB"],
            ["PolynomialFeatures", "StandardScaler", "GaussianNB"],
        ),
    ],
)
def test_describe_python_steps_lists_uncompiled_steps(
    steps, expected_model_steps, expected_predictor_steps
):
    *transformers, base_estimator = steps
    model = make_pipeline(*transformers, ovx.OneVsRestClassifier(base_estimator))
    model.fit(*make_multiclass_data(3))
    assert ovx.describe(model).python_steps == expected_model_steps
    assert ovx.describe(ovx.compile(model)).python_steps == expected_predictor_steps


def test_describe_python_steps_names_contents_of_wrappers():
    X, y = make_multiclass_data(3)
    base_estimator = make_pipeline(SelectKBest(k=3), LinearSVC())
    model = ovx.OneVsRestClassifier(base_estimator).fit(X, y)
    model.estimators_[2] = GaussianNB().fit(X, y == 2)
    pipeline = make_pipeline(FrozenEstimator(StandardScaler().fit(X)), model)
    expected = ["StandardScaler", "SelectKBest", "LinearSVC", "GaussianNB"]
    assert ovx.describe(pipeline).python_steps == expected
