"""Sample weights and class weights, especially weights of zero."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import config_context
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

from ovx import (
    ConstantModel,
    OneVsOneClassifier,
    OneVsRestClassifier,
    OutputCodeClassifier,
)
from tests.helpers import (
    INCREMENTAL_META_ESTIMATORS,
    META_ESTIMATORS,
    make_multiclass_data,
    make_multilabel_data,
    make_seeded_classifier,
)
from tests.training.helpers import stack_weights

pytestmark = [
    pytest.mark.filterwarnings("error"),
    pytest.mark.filterwarnings("ignore:Label .+ is present in all training examples"),
]


def get_constant_values(model):
    """Return the `value` of each `ConstantModel` by problem index."""
    return {
        index: estimator.value
        for index, estimator in enumerate(model.estimators_)
        if isinstance(estimator, ConstantModel)
    }


@pytest.mark.parametrize(
    ("n_classes", "excluded_classes"), [(2, [1]), (3, [0, 2]), (4, [0]), (5, [3, 4])]
)
@pytest.mark.parametrize(
    "estimator", [LinearSVC(), SVC(), LogisticRegression(), GaussianNB()], ids=repr
)
@pytest.mark.parametrize("meta_estimator", INCREMENTAL_META_ESTIMATORS)
def test_predict_zero_weight_class_is_never_returned(
    meta_estimator, estimator, n_classes, excluded_classes
):
    X, y = make_multiclass_data(n_classes, 90)
    mask = ~np.isin(y, excluded_classes)
    cases = [
        ({"class_weight": dict.fromkeys(excluded_classes, 0)}, None),
        ({}, mask),
        ({"class_weight": "balanced"}, mask),
    ]
    if meta_estimator is OneVsOneClassifier and hasattr(estimator, "predict_proba"):
        cases.append(({"combine": "coupling"}, mask))
    for params, sample_weight in cases:
        model = meta_estimator(estimator, **params)
        model.fit(X, y, sample_weight=sample_weight)
        assert not np.isin(model.predict(np.r_[X, 100 * X]), excluded_classes).any(), (
            params
        )


def test_fit_zero_weight_pair_is_neutral_and_warning_names_classes():
    X, y = make_multiclass_data(3)
    model = OneVsOneClassifier(LinearSVC(), class_weight={"a": 0, "c": 0})
    with pytest.warns(UserWarning, match=r"Label not a .* nonzero weight.*'not c'\].$"):
        model.fit(X, np.array(list("abc"))[y])
    assert get_constant_values(model) == {0: 1, 1: None, 2: 0}


def test_fit_label_with_zero_weight_positives_is_constant():
    X, Y = make_multilabel_data(3)
    model = OneVsRestClassifier(LinearSVC()).fit(X, Y, sample_weight=1 - Y[:, 1])
    assert get_constant_values(model) == {1: 0}


@pytest.mark.parametrize("alias", [True, "importance"])
@pytest.mark.parametrize("container", ["none", "pipeline", "nested", "search"])
def test_fit_routed_zero_weights_give_constant_models(container, alias):
    X, y = make_multiclass_data(3)
    with config_context(enable_metadata_routing=True):
        estimator = LinearSVC().set_fit_request(sample_weight=alias)
        estimator.set_score_request(sample_weight=False)
        if container != "none":
            scaler = StandardScaler().set_fit_request(sample_weight=False)
            estimator = make_pipeline(scaler, estimator)
        if container == "nested":
            estimator = make_pipeline(estimator)
        if container == "search":
            estimator = GridSearchCV(estimator, {}, cv=2, scoring=lambda *_: 0)
        kwargs = {"sample_weight" if alias is True else alias: (y != 0) * 1.0}
        model = OneVsRestClassifier(estimator)
        assert get_constant_values(model.fit(X, y, **kwargs)) == {0: 0}
        model = OneVsRestClassifier(estimator, class_weight={1: 0})
        assert get_constant_values(model.fit(X, y)) == {1: 0}
        assert get_constant_values(model.fit(X, y, **kwargs)) == {0: 0, 1: 0, 2: 1}


def test_fit_pipeline_without_routing_uses_sample_weight():
    X, y = make_multiclass_data(3)
    model = OneVsRestClassifier(make_pipeline(StandardScaler(), LinearSVC()))
    assert get_constant_values(model.fit(X, y, sample_weight=list(y))) == {0: 0}


def test_fit_weights_routed_to_transformer_give_no_constant_model():
    X, y = make_multiclass_data(3)
    with config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(
            StandardScaler().set_fit_request(sample_weight=True),
            LinearSVC().set_fit_request(sample_weight=False),
        )
        model = OneVsRestClassifier(pipeline).fit(X, y, sample_weight=y)
        assert not get_constant_values(model)
        with pytest.raises(ValueError, match=r"set_fit_request\(sample_weight=True"):
            OneVsRestClassifier(pipeline, class_weight={0: 2}).fit(X, y)


@pytest.mark.parametrize("value", [0, 1])
def test_fit_zero_in_base_class_weight_gives_constant_models(value):
    X, Y = make_multilabel_data(2)
    estimator = SGDClassifier(class_weight={1 - value: 0})
    for model in (
        OneVsRestClassifier(estimator).fit(X, Y),
        OneVsRestClassifier(estimator).partial_fit(X, Y),
        OneVsRestClassifier(make_pipeline(StandardScaler(), estimator)).fit(X, Y),
    ):
        assert get_constant_values(model) == {0: value, 1: value}


@pytest.mark.parametrize("meta_estimator", META_ESTIMATORS)
def test_fit_all_zero_weights_raises(meta_estimator):
    X, y = make_multiclass_data(3)
    for base_class_weight, class_weight, sample_weight in (
        (None, None, 0 * y),
        (None, "balanced", 0 * y),
        (None, {0: 0, 1: 0, 2: 0}, None),
        (None, {0: 0}, y == 0),
        ({-1: 0, 0: 0, 1: 0}, None, None),
    ):
        estimator = LinearSVC(class_weight=base_class_weight)
        model = make_seeded_classifier(
            meta_estimator, estimator, class_weight=class_weight
        )
        with pytest.raises(ValueError, match=r"weight.*zero"):
            model.fit(X, y, sample_weight=sample_weight)


@pytest.mark.parametrize("meta_estimator", INCREMENTAL_META_ESTIMATORS)
def test_partial_fit_zero_weight_class_is_ignored(meta_estimator):
    X, y = make_multiclass_data(4)
    model = meta_estimator(SGDClassifier(random_state=0), class_weight={0: 0})
    for mask in y == 0, y == 1, y >= 0:
        model.partial_fit(X[mask], y[mask], classes=range(4))
    assert 0 not in model.predict(np.r_[X, 100 * X])
    expected = stack_weights(model)
    assert_array_equal(stack_weights(model.partial_fit(X[y == 0], y[y == 0])), expected)


@pytest.mark.parametrize("meta_estimator", INCREMENTAL_META_ESTIMATORS)
def test_partial_fit_zero_weight_rows_match_removed_rows(meta_estimator):
    X, y = make_multiclass_data(4)
    actual, expected = (meta_estimator(GaussianNB(var_smoothing=0)) for _ in range(2))
    for mask in y < 2, y > 0:
        actual.partial_fit(X, y, classes=range(4), sample_weight=mask)
        expected.partial_fit(X[mask], y[mask], classes=range(4))
        assert get_constant_values(actual) == get_constant_values(expected)
    assert_allclose(actual.predict(X), expected.predict(X))


@pytest.mark.parametrize("estimator", [LinearSVC(), GaussianNB()])
@pytest.mark.parametrize("weighted_class", range(3))
def test_output_code_single_weighted_class_is_always_predicted(
    estimator, weighted_class
):
    X, y = make_multiclass_data(3)
    model = make_seeded_classifier(OutputCodeClassifier, estimator)
    model.fit(X, y, sample_weight=y == weighted_class)
    assert len(get_constant_values(model)) == len(model.estimators_)
    assert set(model.predict(X)) == {weighted_class}


@pytest.mark.parametrize("meta_estimator", META_ESTIMATORS)
def test_class_weight_series_matches_dict(meta_estimator):
    pd = pytest.importorskip("pandas")
    X, y = make_multiclass_data(3)

    def fit_weights(class_weight):
        model = make_seeded_classifier(
            meta_estimator, LinearSVC(), class_weight=class_weight
        )
        return stack_weights(model.fit(X, np.array(list("abc"))[y]))

    expected = fit_weights({"a": 2, "c": 9})
    for series in pd.Series({"c": 9, "a": 2}), pd.Series([2, 1, 9]):
        assert_array_equal(fit_weights(series), expected)
    for index, message in (["a", "z"], "which y lacks"), (["a", "a"], "more than once"):
        with pytest.raises(ValueError, match=message):
            fit_weights(pd.Series([1, 2], index))
