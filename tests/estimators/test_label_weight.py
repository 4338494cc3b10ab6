"""`label_weight`: a weight for each row and label, such as 0 for a missing label."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone, config_context
from sklearn.linear_model import LogisticRegression, RidgeClassifier, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

import ovx
from ovx import OneVsRestClassifier
from tests.helpers import LABEL_NAMES, make_multiclass_data, make_multilabel_data

X, Y = make_multilabel_data()
WEIGHTS = np.random.default_rng(1).integers(0, 3, Y.shape).astype(float)
WEIGHTS[:, 3], WEIGHTS[:, 4] = 1, WEIGHTS[:, 4] > 0
SGD_CLASSIFIER = SGDClassifier(random_state=0)


@pytest.mark.parametrize(
    ("base_estimator", "fit_method", "tolerance"),
    [
        (LogisticRegression(class_weight="balanced"), "each", 1e-9),
        (SGD_CLASSIFIER, "each", 1e-9),
        (LogisticRegression(tol=1e-8), "joint", 1e-4),
        (LinearSVC(tol=1e-8), "joint", 1e-4),
        (RidgeClassifier(), "joint", 1e-3),
        (SVC(tol=1e-6), "joint", 1e-4),
    ],
)
def test_fit_with_label_weight_equals_per_label_sample_weight(
    base_estimator, fit_method, tolerance
):
    model = OneVsRestClassifier(base_estimator, fit_method=fit_method)
    model.fit(X, Y, label_weight=WEIGHTS)
    for y, weights, scores in zip(
        Y.T, WEIGHTS.T, model.decision_function(X).T, strict=True
    ):
        row_mask = weights > 0
        expected = clone(base_estimator).fit(
            X[row_mask], y[row_mask], sample_weight=weights[row_mask]
        )
        assert_allclose(scores, expected.decision_function(X), atol=tolerance)


def test_label_weight_with_precomputed_kernel_equals_linear_kernel():
    model = OneVsRestClassifier(SVC(kernel="precomputed", tol=1e-6))
    model.fit(X @ X.T, Y, label_weight=WEIGHTS)
    expected = OneVsRestClassifier(SVC(kernel="linear", tol=1e-6))
    expected.fit(X, Y, label_weight=WEIGHTS)
    assert_allclose(
        model.decision_function(X @ X.T), expected.decision_function(X), atol=1e-3
    )


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    "convert",
    [
        sp.coo_matrix,
        lambda weights: weights.astype(np.uint8).tolist(),
        lambda weights: pd.DataFrame(weights, columns=LABEL_NAMES)[LABEL_NAMES[::-1]],
    ],
)
def test_label_weight_in_any_container_gives_same_model(convert, method):
    def fit_coef(weights):
        fit = getattr(OneVsRestClassifier(SGD_CLASSIFIER), method)
        return fit(X, Y, label_names=LABEL_NAMES, label_weight=weights).coef_

    assert_array_equal(fit_coef(convert(WEIGHTS)), fit_coef(WEIGHTS))


def test_label_weight_array_follows_column_order_of_y():
    frame, order = pd.DataFrame(Y, columns=LABEL_NAMES), [2, 0, 4, 1, 3]
    models = [
        OneVsRestClassifier(SGD_CLASSIFIER).partial_fit(X, frame) for _ in range(2)
    ]
    models[0].partial_fit(X, frame, label_weight=WEIGHTS)
    models[1].partial_fit(X, frame.iloc[:, order], label_weight=WEIGHTS[:, order])
    assert_array_equal(models[0].coef_, models[1].coef_)


@pytest.mark.parametrize(
    "model",
    [
        OneVsRestClassifier(KNeighborsClassifier(), threshold="macro"),
        OneVsRestClassifier(
            make_pipeline(StandardScaler(), LinearSVC()), threshold="micro"
        ),
        OneVsRestClassifier(
            LogisticRegression(), threshold="macro", fit_method="joint"
        ),
    ],
)
def test_fit_zero_weight_entries_affect_neither_models_nor_thresholds(model):
    original_model = clone(model).fit(X, Y, label_weight=WEIGHTS > 0)
    flipped_model = clone(model)
    flipped_model.fit(X, np.where(WEIGHTS > 0, Y, 1 - Y), label_weight=WEIGHTS > 0)
    assert_allclose(original_model.thresholds_, flipped_model.thresholds_)
    assert_array_equal(original_model.predict(X), flipped_model.predict(X))


@pytest.mark.parametrize("fit_method", ["each", "joint", "partial_fit"])
def test_predict_label_with_all_zero_weights_is_always_negative(fit_method):
    weights = WEIGHTS * [1, 0, 1, 1, 1]
    if fit_method == "partial_fit":
        model = OneVsRestClassifier(SGDClassifier("log_loss"), threshold=0.1)
        model.partial_fit(X, Y, label_weight=weights)
    else:
        model = OneVsRestClassifier(
            LogisticRegression(), threshold=0.1, fit_method=fit_method
        )
        with pytest.warns(UserWarning, match=r"not 1 .* of nonzero weight"):
            model.fit(X, Y, label_weight=weights)
    assert model.predict(X).any(axis=0).tolist() == [True, False, True, True, True]


def test_partial_fit_with_zero_weight_label_keeps_its_coef():
    model = OneVsRestClassifier(SGD_CLASSIFIER).partial_fit(X, Y)
    initial_coef = model.coef_
    model.partial_fit(X, Y, label_weight=0 * WEIGHTS)
    model.partial_fit(X, Y, label_weight=WEIGHTS * [1, 0, 1, 1, 1])
    assert (model.coef_ == initial_coef).all(axis=1).tolist() == [0, 1, 0, 0, 0]


def test_label_weight_in_searched_pipeline_reaches_refit():
    expected = (
        OneVsRestClassifier(LogisticRegression()).fit(X, Y, label_weight=WEIGHTS).coef_
    )
    pipeline = make_pipeline(OneVsRestClassifier(LogisticRegression()))
    search = GridSearchCV(pipeline, {}, scoring="f1_micro", cv=2)
    search.fit(X, Y, onevsrestclassifier__label_weight=WEIGHTS)
    assert_array_equal(search.best_estimator_[-1].coef_, expected)


@pytest.mark.parametrize("is_routing_enabled", [False, True])
@pytest.mark.parametrize("container", [np.asarray, sp.csr_array, pd.DataFrame])
def test_search_with_label_weight_selects_best_candidate(is_routing_enabled, container):
    model = OneVsRestClassifier(LogisticRegression())
    with config_context(enable_metadata_routing=is_routing_enabled):
        if is_routing_enabled:
            model.set_fit_request(label_weight=True)
        search = GridSearchCV(
            model, {"threshold": [1.0, 0.5]}, scoring="f1_micro", cv=2
        )
        search.fit(X, Y, label_weight=container(WEIGHTS))
    assert search.best_params_ == {"threshold": 0.5}
    assert search.best_score_ > 0.7
    assert_array_equal(
        search.best_estimator_.coef_, model.fit(X, Y, label_weight=WEIGHTS).coef_
    )


@pytest.mark.parametrize("container", [np.asarray, sp.csr_array])
def test_fit_with_sample_weight_and_label_weight_uses_their_product(container):
    sample_weight = np.arange(len(X)) % 3
    model = OneVsRestClassifier(LogisticRegression())
    expected = (
        clone(model).fit(X, Y, label_weight=WEIGHTS * sample_weight[:, None]).coef_
    )
    model.fit(X, Y, label_weight=container(WEIGHTS), sample_weight=sample_weight)
    assert_array_equal(model.coef_, expected)


def test_label_weight_without_routing_request_raises():
    with config_context(enable_metadata_routing=True):
        base_estimator = LogisticRegression().set_fit_request(sample_weight=False)
        model = OneVsRestClassifier(make_pipeline(StandardScaler(), base_estimator))
        model.fit(X, Y, label_weight=WEIGHTS > 0)  # A boolean mask needs no routing.
        with pytest.raises(ValueError, match=r"`label_weight`.*set_fit_request"):
            model.fit(X, Y, label_weight=WEIGHTS)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        (WEIGHTS[:, :4], "but y has"),
        (WEIGHTS.T, "but y has"),
        (-WEIGHTS, "negative"),
        (np.where(WEIGHTS, WEIGHTS, np.nan), "NaN"),
        (0 * WEIGHTS, "zero for every row"),
        (sp.csr_array(WEIGHTS.shape), "zero for every row"),
    ],
)
def test_fit_invalid_label_weight_raises(weights, message):
    with pytest.raises(ValueError, match=message):
        OneVsRestClassifier(LogisticRegression()).fit(X, Y, label_weight=weights)


def test_sample_weight_2d_raises_and_suggests_label_weight():
    base_estimator = LogisticRegression()
    model = OneVsRestClassifier(base_estimator).fit(X, Y)
    for function in (
        OneVsRestClassifier(base_estimator).fit,
        OneVsRestClassifier(SGD_CLASSIFIER).partial_fit,
        ovx.OneVsOneClassifier(base_estimator).fit,
        GridSearchCV(OneVsRestClassifier(base_estimator), {}, cv=2).fit,
        model.score,
        partial(ovx.precision_at_k_scorer(1), model),
        lambda X, Y, **weights: ovx.tune_thresholds(Y, Y / 2, **weights),
    ):
        with pytest.raises(
            ValueError, match=r"one weight for each row.*`label_weight`"
        ):
            function(X, Y, sample_weight=WEIGHTS)


def test_label_weight_without_multilabel_one_vs_rest_raises():
    base_estimator, y = LogisticRegression(), make_multiclass_data()[1]
    for model, target in (
        (ovx.OneVsOneClassifier(base_estimator), Y),
        (ovx.OutputCodeClassifier(base_estimator), y),
        (OneVsRestClassifier(base_estimator), y),
    ):
        with pytest.raises(ValueError, match=r"`label_weight`.*multilabel y"):
            model.fit(X, target, label_weight=WEIGHTS)


@pytest.mark.parametrize(
    "target",
    [
        np.where(WEIGHTS, Y, np.nan),
        np.where(WEIGHTS, Y, None),
        np.ma.masked_where(WEIGHTS == 0, Y),
        pd.DataFrame(np.where(WEIGHTS, Y, np.nan)).astype("Int8"),
        sp.csr_array(np.where(WEIGHTS, Y, np.nan)),
    ],
)
def test_fit_missing_target_value_raises_and_suggests_label_weight(target):
    with pytest.raises(ValueError, match=r"NaN.*`label_weight`"):
        OneVsRestClassifier(LogisticRegression()).fit(X, target)


def test_label_weight_frame_with_integer_columns_aligns_by_column_index():
    order, template = [2, 0, 4, 1, 3], OneVsRestClassifier(SGD_CLASSIFIER)
    expected = clone(template).fit(X, Y, label_weight=WEIGHTS).coef_
    model = clone(template).fit(X, Y, label_weight=pd.DataFrame(WEIGHTS)[order])
    assert_array_equal(model.coef_, expected)
    model.fit(X, pd.DataFrame(Y)[order], label_weight=pd.DataFrame(WEIGHTS))
    assert_array_equal(model.coef_, expected[order])


def test_add_label_with_one_weight_column_equals_fit():
    expected = OneVsRestClassifier(SGD_CLASSIFIER).fit(X, Y, label_weight=WEIGHTS).coef_
    model = OneVsRestClassifier(SGD_CLASSIFIER)
    model.fit(X, Y[:, :4], label_weight=WEIGHTS[:, :4])
    model.add_label(X, Y[:, 4], label_weight=WEIGHTS[:, [4]])
    assert_array_equal(model.coef_, expected)
