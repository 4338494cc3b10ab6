"""No result or error depends on the batch size, or on earlier calls."""

import copy
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, RobustScaler, StandardScaler
from sklearn.svm import SVC, LinearSVC

import ovx
from tests.helpers import make_multiclass_data, make_multilabel_data

xgboost, lightgbm = pytest.importorskip("xgboost"), pytest.importorskip("lightgbm")
pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")

X, y = make_multiclass_data(4, 200, 5)
X = (3 * abs(X)).round() * 5  # integers that differ from their category codes
FRAME = pd.DataFrame(X, columns=list("abcde")).astype({"a": int})
TREE_MODELS = {
    "xgboost": xgboost.XGBClassifier(n_estimators=5, n_jobs=1),
    "lightgbm": lightgbm.LGBMClassifier(n_estimators=5, verbosity=-1, n_jobs=1),
    "forest": RandomForestClassifier(5, random_state=0),
    "histogram": HistGradientBoostingClassifier(max_iter=5),
}
EQUIVALENT_FRAMES = {
    "category": FRAME.astype({"a": "category"}),
    "nullable": FRAME.convert_dtypes(),
    "object": FRAME.astype(object),
    "float16": FRAME.astype(np.float16),
    "sparse": FRAME.astype(pd.SparseDtype(float, 0)),
    "sparse with NaN fill": FRAME.astype(pd.SparseDtype(float)),
    "sparse with other fill": FRAME.astype(pd.SparseDtype(int, 5)),
    "partly sparse": FRAME.astype({"b": pd.SparseDtype(float, 0), "c": "Int64"}),
}


def repeat_rows(data, n_rows):
    rows = np.arange(n_rows) % data.shape[0]
    return data.iloc[rows] if hasattr(data, "iloc") else data[rows]


@pytest.fixture(scope="module", params=TREE_MODELS)
def tree_model(request):
    return ovx.OneVsRestClassifier(TREE_MODELS[request.param]).fit(FRAME, y)


@pytest.mark.parametrize("name", EQUIVALENT_FRAMES)
def test_trees_with_any_frame_dtype_match_in_every_cache_state(tree_model, name):
    expected = ovx.compile(copy.deepcopy(tree_model)).predict_proba(FRAME[:20])
    unexposed_model, exposed_model = (
        copy.deepcopy(tree_model),
        copy.deepcopy(tree_model),
    )
    assert exposed_model.estimators_
    for model in (unexposed_model, exposed_model):
        actual = model.predict_proba(EQUIVALENT_FRAMES[name][:20])
        assert_allclose(actual, expected, atol=1e-6)


@cache
def compile_one_vs_rest(base_estimator):
    return ovx.compile(ovx.OneVsRestClassifier(base_estimator).fit(FRAME[:80], y[:80]))


@pytest.fixture(scope="module", params=EQUIVALENT_FRAMES)
def large_frame(request):
    return repeat_rows(EQUIVALENT_FRAMES[request.param], 210_000)  # over 2**20 values


@pytest.mark.parametrize(
    "base_estimator",
    [
        *TREE_MODELS.values(),
        make_pipeline(StandardScaler(), LinearSVC()),
        LinearSVC(),
        SVC(),
    ],
    ids=lambda base_estimator: type(base_estimator).__name__,
)
def test_predict_on_large_frame_equals_small_frame(base_estimator, large_frame):
    predictor = compile_one_vs_rest(base_estimator)
    expected = repeat_rows(predictor.predict(FRAME), len(large_frame))
    assert_array_equal(predictor.predict(large_frame), expected)


@pytest.mark.parametrize("name", TREE_MODELS)
def test_top_k_of_native_tree_model_uses_category_values(name):
    model = clone(TREE_MODELS[name]).fit(FRAME, y % 2)
    actual = ovx.predict_top_k(model, EQUIVALENT_FRAMES["category"][:20], 1)[1]
    assert_allclose(actual[:, 0], model.predict_proba(FRAME[:20]).max(1), atol=1e-6)


@pytest.mark.parametrize("n_rows", [2, 20_000])
def test_top_k_of_lightgbm_with_reordered_columns_raises(n_rows):
    model = clone(TREE_MODELS["lightgbm"]).fit(FRAME, y)
    with pytest.raises(ValueError, match="feature names"):
        ovx.predict_top_k(model, repeat_rows(FRAME, n_rows).iloc[:, ::-1], 1)


def test_lightgbm_integer_csr_is_accepted_on_first_call():
    model = ovx.OneVsRestClassifier(TREE_MODELS["lightgbm"]).fit(X, y)
    assert_array_equal(
        model.predict(sp.csr_array(X[:5], dtype=int)), model.predict(X[:5])
    )


@pytest.mark.parametrize("base_estimator", [LogisticRegression(), GaussianNB()])
@pytest.mark.parametrize("order", [[0, 1, 2], [1, 0, 2], [2, 0, 1]])
@pytest.mark.parametrize("n_rows", [50, 1200])
def test_predict_labels_of_reordered_chain_equals_predict(
    base_estimator, order, n_rows
):
    features, Y = make_multilabel_data(3)
    offsets = np.array([1, 0, 5])
    model = ClassifierChain(base_estimator, order=order).fit(features, Y + offsets)
    rows = repeat_rows(features, n_rows)
    actual = ovx.predict_labels(model, rows, output="sparse").toarray() > 0
    assert_array_equal(actual, model.predict(rows) - offsets)


@pytest.mark.parametrize("is_multilabel", [False, True])
@pytest.mark.parametrize(
    "base_estimator", [MultinomialNB(), LogisticRegression(max_iter=999)]
)
def test_top_k_of_saturated_probabilities_keeps_order(base_estimator, is_multilabel):
    if is_multilabel:
        model = MultiOutputClassifier(base_estimator).fit(X, make_multilabel_data(4)[1])
    else:
        model = clone(base_estimator).fit(X, y)
    rows = repeat_rows(X * 1e6, 1200)
    expected = ovx.predict_top_k(model, rows[:50], 4)[0]
    assert_array_equal(ovx.predict_top_k(model, rows, 4)[0][:50], expected)


class ConditionalNanClassifier(GaussianNB):
    def predict_proba(self, X):
        is_nan = (X[:, :1] > 100) & getattr(self, "returns_nan", False)
        return np.where(is_nan, np.nan, super().predict_proba(X))


@pytest.mark.parametrize("n_rows", [1, 100, 2500])
@pytest.mark.parametrize("is_row_dependent", [False, True])
def test_one_vs_one_nan_in_any_pair_raises(n_rows, is_row_dependent):
    features, classes = make_multiclass_data(8, 400, cluster_std=0.1)
    base_estimator = ConditionalNanClassifier() if is_row_dependent else GaussianNB()
    model = ovx.OneVsOneClassifier(base_estimator).fit(features, classes)
    rows = repeat_rows(features[classes == 0], n_rows)
    last_pair = model.estimators_[-1]
    assert (model.predict(rows) == 0).all()
    if is_row_dependent:
        last_pair.returns_nan, rows[-1, 0] = True, 101
    else:
        last_pair.theta_[:] = np.nan
    for predict in (model.predict, model.predict, ovx.compile(model).predict):
        with pytest.raises(ValueError, match="NaN"):
            predict(rows)


@pytest.mark.parametrize("n_rows", [1, 100, 2500])
def test_one_vs_one_error_in_any_pair_raises(n_rows):
    classes = np.arange(80) % 8
    categories = (classes < 6)[:, None].astype(int)  # 0 in all rows of the last pair
    base_estimator = make_pipeline(OneHotEncoder(), LogisticRegression())
    model = ovx.OneVsOneClassifier(base_estimator).fit(categories, classes)
    with pytest.raises(ValueError, match="unknown categories"):
        model.predict(np.ones((n_rows, 1), int))


def test_one_vs_one_unsmoothed_naive_bayes_raises_in_every_batch():
    classes = np.arange(80) % 8
    # The last feature is 0 in all training rows of the last pair.
    counts = np.c_[np.eye(8)[classes] * 9 + 1, classes < 6]
    with np.errstate(all="ignore"):
        model = ovx.OneVsOneClassifier(MultinomialNB(alpha=0)).fit(counts, classes)
        assert model.predict(sp.csr_array(counts[7:8])) == 7
        for n_rows in (1, 100, 2500):
            with pytest.raises(ValueError, match="NaN"):
                model.predict(sp.csr_array(repeat_rows(counts[:1], n_rows)))


@pytest.mark.parametrize("name", ["xgboost", "lightgbm"])
@pytest.mark.parametrize("training_data", [X, FRAME], ids=["array", "frame"])
@pytest.mark.parametrize(
    "convert",
    [
        pd.DataFrame,
        sp.csr_array,
        sp.csc_matrix,
        sp.coo_array,
        partial(sp.csr_array, dtype=int),
    ],
)
def test_booster_first_call_accepts_same_inputs_as_compiled(
    name, training_data, convert
):
    rows = convert(X[:20])
    model = ovx.OneVsRestClassifier(TREE_MODELS[name]).fit(training_data, y)
    assert_array_equal(model.predict(rows), ovx.compile(model).predict(rows))
    native_model = clone(TREE_MODELS[name]).fit(training_data, y)
    assert_array_equal(
        ovx.predict_top_k(native_model, rows, 1)[0][:, 0],
        ovx.compile(native_model).predict(rows),
    )


def test_scaler_with_sparse_frame_subtracts_mean():
    model = make_pipeline(RobustScaler(), LogisticRegression()).fit(FRAME, y)
    actual = ovx.compile(model).predict_proba(EQUIVALENT_FRAMES["sparse"])
    assert_allclose(actual, model.predict_proba(FRAME))


def test_exposed_pruned_model_accepts_float32_csr():
    rng = np.random.default_rng(0)
    values = rng.random((6, 40_000), np.float32)
    features = sp.csr_matrix(values)
    model = ovx.OneVsRestClassifier(LinearSVC(), prune=0)
    model.fit(features, np.arange(6) % 3)
    row = sp.csr_matrix(values[:1] * (values[:1] > 0.999))
    expected = model.decision_function(row)
    assert model.estimators_[0].coef_.nnz == 40_000
    assert_allclose(model.decision_function(row), expected)
