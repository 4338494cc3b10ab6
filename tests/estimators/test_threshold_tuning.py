"""`threshold="micro"` and `"macro"`: tuning on held-out folds within `fit`."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone, config_context
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LinearRegression, LogisticRegression, SGDClassifier
from sklearn.metrics import f1_score
from sklearn.model_selection import (
    GridSearchCV,
    GroupKFold,
    KFold,
    TimeSeriesSplit,
    cross_val_predict,
)
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC

import ovx
from ovx._training.stratification import make_stratified_splits
from tests.estimators.helpers import make_one_vs_rest
from tests.helpers import (
    make_documents,
    make_logistic_regression,
    make_multiclass_data,
    make_multilabel_data,
    to_dense,
)

pl = pytest.importorskip("polars")
X, Y = make_multilabel_data(4)
Y_FRAME = pd.DataFrame(Y, columns=list("wxyz"))
SPLITTER = KFold(3)


def make_tuned_classifier(threshold="macro", base_estimator=None, **options):
    return make_one_vs_rest(base_estimator, threshold=threshold, **options)


@pytest.mark.parametrize("average", ["micro", "macro"])
@pytest.mark.parametrize(
    ("base_estimator", "method", "fit_method"),
    [
        (LogisticRegression(), "predict_proba", "each"),
        (LogisticRegression(), "predict_proba", "joint"),
        (LinearSVC(random_state=0), "decision_function", "each"),
        (SVC(), "decision_function", "joint"),
        (GaussianNB(), "predict_proba", "each"),
    ],
)
def test_tuned_fit_equals_manual_cross_validation(
    average, base_estimator, method, fit_method
):
    untuned_model = make_tuned_classifier(None, base_estimator, fit_method=fit_method)
    cv_scores = cross_val_predict(untuned_model, X, Y, cv=SPLITTER, method=method)
    model = make_tuned_classifier(
        average, base_estimator, cv=SPLITTER, fit_method=fit_method
    ).fit(X, Y)
    assert_allclose(model.thresholds_, ovx.tune_thresholds(Y, cv_scores, average))
    scores = getattr(untuned_model.fit(X, Y), method)(X)
    for variant in (model, ovx.compile(model), pickle.loads(pickle.dumps(model))):
        assert_array_equal(variant.predict(X), scores > model.thresholds_)
    assert model.threshold == clone(model).threshold == average


@pytest.mark.parametrize("container", [sp.csr_matrix, sp.coo_array, pd.DataFrame, list])
def test_tuning_with_any_container_gives_same_thresholds(container):
    expected = make_tuned_classifier().fit(X, Y)
    model = make_tuned_classifier().fit(container(X), container(Y))
    assert_allclose(model.thresholds_, expected.thresholds_, atol=1e-6)
    assert sp.issparse(model.predict(X)) == sp.issparse(container(Y))


def test_tuning_with_precomputed_kernel_equals_linear_kernel():
    model = make_tuned_classifier(base_estimator=SVC(kernel="precomputed")).fit(
        X @ X.T, Y
    )
    expected = make_tuned_classifier(base_estimator=SVC(kernel="linear")).fit(X, Y)
    assert_allclose(model.thresholds_, expected.thresholds_, atol=1e-3)


def test_tuning_text_pipeline_with_regressor_finds_valid_thresholds():
    documents, y = make_documents()
    labels = np.c_[y < 2, y % 2]
    model = make_tuned_classifier(
        base_estimator=make_pipeline(CountVectorizer(), LinearRegression())
    )
    assert model.fit(documents, labels).score(documents, labels) > 0.7
    assert ((model.thresholds_ > 0.2) & (model.thresholds_ < 0.8)).all()


def test_search_over_threshold_scores_tuned_model_higher():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(600, 5))
    rare_labels = rows[:, :3] + rng.normal(size=(600, 3)) > 2
    pipeline = make_pipeline(
        StandardScaler(),
        make_tuned_classifier(base_estimator=make_logistic_regression(0.01)),
    )
    grid = {"onevsrestclassifier__threshold": [None, "micro"]}
    search = GridSearchCV(pipeline, grid, scoring="f1_micro", cv=2)
    search.fit(rows, sp.csr_matrix(rare_labels))
    untuned_f1, tuned_f1 = search.cv_results_["mean_test_score"]
    assert untuned_f1 < 0.05 < 0.3 < tuned_f1
    assert f1_score(rare_labels, search.predict(rows), average="micro") > 0.3


@pytest.mark.parametrize("cv", [3, SPLITTER])
def test_tuning_zero_weight_rows_are_ignored(cv):
    weights = np.r_[np.ones(200), np.zeros(60)]
    splits = (
        cv
        if cv == 3
        else [
            (np.r_[train, 200:230], np.r_[test, 230:260]) for train, test in cv.split(X)
        ]
    )
    model = make_tuned_classifier(cv=splits, fit_method="joint")
    model.fit(np.r_[X, X[:60]], np.r_[Y, 1 - Y[:60]], sample_weight=weights)
    expected = make_tuned_classifier(cv=cv, fit_method="joint").fit(X, Y)
    assert_allclose(model.thresholds_, expected.thresholds_, atol=5e-3)


def test_cv_as_list_generator_or_masks_gives_same_thresholds():
    expected = make_tuned_classifier(cv=SPLITTER).fit(X, Y).thresholds_
    masks = [
        [np.isin(range(200), rows) for rows in split] for split in SPLITTER.split(X)
    ]
    for cv in (list(SPLITTER.split(X)), SPLITTER.split(X), masks):
        assert_array_equal(make_tuned_classifier(cv=cv).fit(X, Y).thresholds_, expected)
    assert make_tuned_classifier(cv=TimeSeriesSplit(3)).fit(X, Y).score(X, Y) > 0.5


def test_groups_with_metadata_routing_reach_splitter():
    groups = np.arange(200) % 7
    expected = make_tuned_classifier(cv=list(GroupKFold(3).split(X, Y, groups)))
    expected.fit(X, Y)
    with config_context(enable_metadata_routing=True):
        model = make_tuned_classifier(cv=GroupKFold(3)).fit(X, Y, groups=groups)
        make_tuned_classifier(cv=SPLITTER).fit(X, Y)
        grid = {"threshold": [0.3, "micro"]}
        search = GridSearchCV(
            make_tuned_classifier(None, cv=GroupKFold(2)), grid, cv=GroupKFold(2)
        )
        assert search.fit(X, Y, groups=groups).best_score_ > 0.4
    assert_array_equal(model.thresholds_, expected.thresholds_)


@pytest.mark.parametrize(
    ("cv", "message"),
    [
        (1, "'cv' parameter"),
        ("three", "a number, a splitter"),
        (201, "as many rows"),
        ([], "no splits"),
        ([1, 2], "a pair"),
        ([([0, 1], [])], "both sides"),
        ([([0, 1], [200])], "invalid for the 200 rows"),
    ],
)
def test_fit_invalid_cv_raises_and_keeps_fitted_model(cv, message):
    model = make_tuned_classifier().fit(X, Y)
    expected = model.predict(X)
    with pytest.raises(ValueError, match=message):
        model.set_params(cv=cv).fit(X, 1 - Y)
    assert_array_equal(model.predict(X), expected)


@pytest.mark.parametrize("seed", range(5))
def test_stratified_splits_sorted_rows_balance_each_label(seed):
    rng = np.random.default_rng(seed)
    n_folds = rng.integers(2, 6)
    labels = rng.random((400, 40)) < np.geomspace(0.004, 0.3, 40)
    labels = labels[np.lexsort(labels.T)]
    splits = make_stratified_splits(sp.csr_array(labels), np.arange(400), n_folds)
    assert sorted(np.concatenate([test for _, test in splits])) == list(range(400))
    assert all(
        len({*train, *test}) == len(train) + len(test) == 400 for train, test in splits
    )
    count_ranges = np.ptp([labels[test].sum(axis=0) for _, test in splits], axis=0)
    assert (count_ranges <= 1 + labels.sum(axis=0) // 10).all()
    assert np.ptp([len(test) for _, test in splits]) <= 8


@pytest.mark.parametrize("base_estimator", [LogisticRegression(), LinearSVC()])
def test_tuning_label_missing_from_fold_is_rarely_predicted_without_warning(
    base_estimator,
):
    model = make_tuned_classifier(base_estimator=base_estimator).fit(
        X, np.c_[Y, np.arange(200) == 7]
    )
    assert model.predict(X)[:, 4].mean() < 0.02


def test_threshold_assignment_updates_thresholds_without_refit():
    assert not hasattr(make_tuned_classifier(), "thresholds_")
    model = make_tuned_classifier().fit(X, Y_FRAME)
    tuned_thresholds, scores = model.thresholds_, model.predict_proba(X)
    with pytest.raises(ValueError, match="read-only"):
        tuned_thresholds[0] = 0.5
    thresholds_by_name = dict(zip("zyxw", [0.4, 0.3, 0.2, 0.1], strict=True))
    for threshold, expected in (
        (0.3, [0.3] * 4),
        (thresholds_by_name, [0.1, 0.2, 0.3, 0.4]),
        ("macro", tuned_thresholds),
    ):
        assert_array_equal(model.set_params(threshold=threshold).thresholds_, expected)
        assert_array_equal(model.predict(X), scores > expected)
    assert model.set_params(threshold=None).thresholds_ is None


@pytest.mark.parametrize("fit_threshold", [None, 0.3, "macro"])
def test_tuning_requested_after_fit_raises(fit_threshold):
    model = make_tuned_classifier("micro").fit(X, Y)
    model.set_params(threshold=fit_threshold).fit(X, Y)
    model.predict(X)
    model.set_params(threshold="micro")
    for function in (model.predict, lambda X: model.add_label(X, Y[:, 0])):
        with pytest.raises(ValueError, match="set after it"):
            function(X)
    assert "predict" in dir(model)
    assert "micro" in model._repr_html_()


def test_tuning_in_unsupported_configuration_raises():
    with pytest.raises(ValueError, match="partial_fit does not support threshold"):
        make_tuned_classifier(base_estimator=SGDClassifier()).partial_fit(X, Y)
    with pytest.raises(ValueError, match="for multilabel"):
        make_tuned_classifier().fit(*make_multiclass_data())
    with pytest.raises(ValueError, match="'threshold' parameter"):
        make_tuned_classifier("weighted").fit(X, Y)
    with pytest.raises(ValueError, match="lacks `threshold`"):
        ovx.to_sklearn(make_tuned_classifier().fit(X, Y))
    exported_model = ovx.to_sklearn(
        make_tuned_classifier().fit(X, Y).set_params(threshold=None)
    )
    assert not vars(exported_model).keys() & {"_tuned", "cv"}


@pytest.mark.parametrize("cv", [3, SPLITTER, list(SPLITTER.split(X))])
@pytest.mark.parametrize("average", ["micro", "macro"])
def test_add_label_to_tuned_model_tunes_new_threshold(average, cv):
    model = make_tuned_classifier(average, make_logistic_regression(0.01), cv=cv)
    model.fit(X, Y_FRAME)
    initial_thresholds = model.thresholds_
    new_label = pd.Series(X[:150, 0] > -0.8, name="v")
    model.add_label(X[:150], new_label)
    assert (model.threshold, model.label_names_[-1]) == (average, "v")
    assert_array_equal(model.thresholds_[:4], initial_thresholds)
    if average == "micro":
        assert model.thresholds_[4] == initial_thresholds[0]
    else:  # a frequent label needs a higher threshold
        assert model.thresholds_[4] > initial_thresholds.max() + 0.1
    assert_array_equal(model.predict(X), model.predict_proba(X) > model.thresholds_)


@pytest.mark.parametrize(
    ("threshold", "expected"),
    [
        (0.2, 0.2),
        ([0.2] * 4, 0.2),
        (dict.fromkeys("wxyz", 0.2), 0.2),
        ([0.2, 0.2, 0.2, 0.3], 0.5),
    ],
)
def test_add_label_with_fixed_thresholds_uses_common_value(threshold, expected):
    model = make_tuned_classifier(threshold).fit(X, Y_FRAME).add_label(X, Y[:, 0], "v")
    assert model.thresholds_[4] == expected


@pytest.mark.parametrize(
    ("y", "name"),
    [
        (pl.Series("v", Y[:, 0]), "v"),
        (pd.DataFrame({"v": Y[:, 0]}), "v"),
        (pd.Series(Y[:, 0]), 4),
        (pl.Series(Y[:, 0]), 4),
        (pd.DataFrame(Y)[2], 4),
    ],
)
def test_add_label_without_name_uses_column_name(y, name):
    model = make_tuned_classifier(None).fit(X, Y).add_label(X, y)
    assert getattr(model, "label_names_", model.classes_).tolist() == [0, 1, 2, 3, name]
    assert to_dense(model.add_label(X, y, "u").predict(X)).shape == (200, 6)
