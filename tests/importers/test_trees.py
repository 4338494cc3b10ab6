"""Tests of the importers of scikit-learn, XGBoost and LightGBM tree models.

Each row must reach the same leaves as in the source model.
"""

import copy
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn import clone, multiclass
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import (
    ExtraTreesClassifier,
    GradientBoostingClassifier,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.multioutput import MultiOutputClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.tree import DecisionTreeClassifier

import ovx
from tests import internals
from tests.helpers import (
    FLOAT_DTYPES,
    LAYOUTS,
    assert_compiles,
    assert_same_predictions,
    make_documents,
    make_multiclass_data,
    skip_unless_sklearn_supports_polars,
)

XGBClassifier = pytest.importorskip("xgboost").XGBClassifier
lightgbm = pytest.importorskip("lightgbm")
pytestmark = [
    pytest.mark.filterwarnings("ignore:X does not have valid feature names"),
    pytest.mark.usefixtures("single_openmp_thread"),
]


def make_xgboost(**params):
    return XGBClassifier(**{"n_estimators": 7, "n_jobs": 1} | params)


def make_lightgbm(**params):
    defaults = {"n_estimators": 7, "verbosity": -1, "n_jobs": 1, "min_child_samples": 3}
    return lightgbm.LGBMClassifier(**defaults | params)


MODELS = {
    "tree": DecisionTreeClassifier(random_state=0),
    "forest": RandomForestClassifier(7, min_samples_leaf=2, random_state=0),
    "extra_trees": ExtraTreesClassifier(7, random_state=0),
    "boosting": GradientBoostingClassifier(n_estimators=7, random_state=0),
    "histogram": HistGradientBoostingClassifier(max_iter=7, min_samples_leaf=3),
    "xgboost": make_xgboost(),
    "lightgbm": make_lightgbm(),
}
BOOSTERS = "boosting", "histogram", "xgboost", "lightgbm"
parametrize_models = pytest.mark.parametrize("name", MODELS)
X, y = make_multiclass_data(4, 1100, 9)
X[:, 0], X[:, 1], X[:, 2] = X[:, 0].round(), X[:, 1].clip(0), X[:, 2] * 1e-30
Y_BINARY = y % 2


def fit_model(name, X_train, target=Y_BINARY):
    return clone(MODELS[name]).fit(X_train[:300], target[:300])


@cache
def get_binary_model(name):
    """Return a fitted model that is shared between tests and must not be modified."""
    return fit_model(name, X)


@cache
def _fit_one_vs_rest(name):
    return ovx.OneVsRestClassifier(MODELS[name]).fit(X[:300], y[:300])


def copy_one_vs_rest(name):
    """Return a fitted one-vs-rest model that has not been compiled yet."""
    return copy.deepcopy(_fit_one_vs_rest(name))


def compute_reference_raw_scores(model, X):
    if isinstance(model, XGBClassifier):
        return model.predict(X, output_margin=True)
    if isinstance(model, lightgbm.LGBMClassifier):
        return model.predict(X, raw_score=True)
    if hasattr(model, "decision_function"):
        return model.decision_function(X)
    return model.predict_proba(X)[:, 1]


def assert_raw_scores_identical(model, X):
    """Check the bitsliced kernel (full and partial blocks) and the traversal kernel."""
    predictor, expected = ovx.compile(model), compute_reference_raw_scores(model, X)
    assert ovx.describe(predictor).path == "trees"
    for batch in np.s_[:, :131, 500:501, -15:]:
        actual = internals.compute_raw_scores(predictor, X[batch])
        assert actual.dtype == expected.dtype
        assert_array_equal(actual.reshape(expected[batch].shape), expected[batch])


def make_input_near_thresholds(model, dtype):
    """Generate rows whose values are within two ULPs of the split thresholds."""
    features, thresholds = internals.get_tree_splits(model)
    rng, X_test = np.random.default_rng(0), X.copy()
    for feature in np.unique(features):
        X_test[:, feature] = rng.choice(thresholds[features == feature], len(X))
    X_test = X_test.astype(dtype)
    for _ in range(2):
        directions = rng.choice([-1, 0, 1], X.shape).astype(dtype)
        X_test = np.nextafter(X_test, X_test + directions)
    return X_test


def replace_random_entries(X, fill_value=np.nan, seed=0):
    return np.where(np.random.default_rng(seed).random(X.shape) < 0.2, fill_value, X)


@parametrize_models
def test_trees_input_near_thresholds_returns_identical_scores(instruction_set, name):
    model = get_binary_model(name)
    for dtype in FLOAT_DTYPES:
        assert_raw_scores_identical(model, make_input_near_thresholds(model, dtype))
    assert_raw_scores_identical(model, (3 * X).astype(np.int8))


X_MISSING = replace_random_entries(X)
X_MISSING[Y_BINARY == 1, 3] = np.nan  # Produces a split that separates only NaN.


@cache
def get_model_fitted_with_nan(name):
    return fit_model(name, X_MISSING)


@pytest.mark.parametrize("name", sorted(MODELS.keys() - {"boosting"}))
@pytest.mark.parametrize("is_fitted_with_nan", [False, True])
def test_trees_with_missing_values_return_identical_scores(
    instruction_set, name, is_fitted_with_nan
):
    get_model = get_model_fitted_with_nan if is_fitted_with_nan else get_binary_model
    model = get_model(name)
    assert_raw_scores_identical(model, replace_random_entries(X, seed=1))
    if name in BOOSTERS:
        X_infinite = replace_random_entries(X_MISSING, np.inf, seed=2)
        X_infinite = replace_random_entries(X_infinite, -np.inf, seed=3)
        assert_raw_scores_identical(model, X_infinite)


@pytest.mark.parametrize("name", sorted(MODELS.keys() - {"histogram"}))
def test_trees_sparse_input_returns_identical_scores(instruction_set, name):
    X_dense = replace_random_entries(X, 0) * (X > -1)
    model, X_sparse = fit_model(name, sp.csr_matrix(X_dense)), sp.csr_matrix(X_dense)
    X_sparse.data[::7] = np.nan if name in ("xgboost", "lightgbm") else 0
    X_sparse.data[::5] = 0
    assert_raw_scores_identical(model, X_sparse)
    predictor = ovx.compile(model)
    expected = predictor.predict_proba(sp.csr_matrix(X_dense))
    for layout in ("unsorted CSR", "CSR with duplicates", "int64 CSR", "CSC"):
        assert_array_equal(predictor.predict_proba(LAYOUTS[layout](X_dense)), expected)


@pytest.mark.parametrize("container", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("missing", [0.0, -999.1])
def test_xgboost_custom_missing_value_returns_identical_scores(
    instruction_set, container, missing
):
    X_train = container(replace_random_entries(X, missing))
    model = make_xgboost(missing=missing).fit(X_train, Y_BINARY)
    assert_raw_scores_identical(model, X_train)


def test_lightgbm_large_integers_are_rounded_except_in_dataframe():
    array = np.random.default_rng(0).integers(2**30, 2**30 + 999, (1100, 2))
    frame = pd.DataFrame(array)
    model = make_lightgbm().fit(frame, array[:, 0] % 200 > 99)
    predictor = ovx.compile(model)
    assert (model.predict(array) != model.predict(frame)).any()
    for X_test in (frame, array, pd.DataFrame(array[:9]), array[:9]):
        assert_same_predictions(predictor, model, X_test)


def test_lightgbm_tiny_values_are_treated_as_zero():
    X = np.random.default_rng(0).choice([-1.0, 0, 1], (1100, 1))
    model = make_lightgbm().fit(X, X[:, 0] == 0)
    assert_raw_scores_identical(model, X * float(np.float32(1e-35)))


@pytest.mark.parametrize("name", BOOSTERS)
def test_booster_multiclass_returns_identical_scores(name):
    model = fit_model(name, X, y if name == "xgboost" else np.array(list("wxyz"))[y])
    assert_raw_scores_identical(model, X)
    assert_compiles(model, "trees", X, X.astype(np.float32))


@pytest.mark.filterwarnings("ignore:.*eval_set")
def test_booster_early_stopping_uses_best_iteration():
    training_data, eval_set = (X[:99], Y_BINARY[:99]), [(X[900:], Y_BINARY[900:])]
    params = {"n_estimators": 60, "learning_rate": 0.9}
    xgboost_model = make_xgboost(early_stopping_rounds=3, **params)
    xgboost_model.fit(*training_data, eval_set=eval_set, verbose=0)
    callbacks = [lightgbm.early_stopping(3, verbose=False)]
    lightgbm_model = make_lightgbm(**params)
    lightgbm_model.fit(*training_data, eval_set=eval_set, callbacks=callbacks)
    n_rounds = xgboost_model.get_booster().num_boosted_rounds()
    assert xgboost_model.best_iteration + 1 < n_rounds < 60
    for model in (xgboost_model, lightgbm_model):
        assert_raw_scores_identical(model, X)


MODELS_BY_TREE_SHAPE = {
    "over_64_leaves": make_xgboost(max_depth=9, min_child_weight=0, reg_lambda=0.01),
    "parallel_trees": make_xgboost(num_parallel_tree=2, subsample=0.5, base_score=0.2),
    "unreachable_nodes": make_xgboost(tree_method="exact", gamma=3),
    "xgboost_no_splits": make_xgboost(gamma=1e9),
    "lightgbm_no_splits": make_lightgbm(min_child_samples=2000),
    "200_leaves": make_lightgbm(num_leaves=200, min_child_samples=1),
    "too_many_leaves_to_encode": make_lightgbm(
        num_leaves=600, min_child_samples=1, min_data_in_bin=1
    ),
    "zero_init": GradientBoostingClassifier(n_estimators=3, init="zero"),
}


@cache
def get_model_fitted_on_noise(name):
    random_target = np.random.default_rng(0).integers(2, size=len(X))
    return clone(MODELS_BY_TREE_SHAPE[name]).fit(X, random_target)


@pytest.mark.parametrize("name", MODELS_BY_TREE_SHAPE)
def test_trees_of_any_shape_return_identical_scores(instruction_set, name):
    assert_raw_scores_identical(get_model_fitted_on_noise(name), X[::-1] * 1.01)


def test_trees_with_mostly_unused_features_return_identical_scores(instruction_set):
    X_wide = np.zeros((1100, 203))
    X_wide[:, [5, 63, 64, 130, 202]] = X[:, 4:]
    model = fit_model("forest", X_wide)
    for container in (np.asarray, np.asfortranarray, sp.csr_matrix):
        assert_raw_scores_identical(model, container(X_wide))


@parametrize_models
def test_trees_in_meta_estimators_match_sklearn(name, force_threads):
    force_threads(2)
    estimator, Y = clone(MODELS[name]), np.c_[Y_BINARY, y > 1, y == 3]
    if name == "forest":  # With fractional leaf values, rounding would break ties.
        estimator.set_params(min_samples_leaf=1)
    tolerance = 1e-4 if name == "xgboost" else None
    inputs = X[300:], X[300:].astype(np.float32)
    for model, target in (
        (multiclass.OneVsRestClassifier(estimator), Y),
        (MultiOutputClassifier(estimator), Y),
        (CalibratedClassifierCV(estimator, cv=2), Y_BINARY),
    ):
        model.fit(X[:300], target[:300])
        assert_compiles(model, "trees", *inputs, tolerance=tolerance)


@pytest.mark.parametrize("scaler", [Normalizer(), StandardScaler()], ids=repr)
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
def test_trees_after_scaler_round_like_sklearn(scaler, dtype):
    X_train, pipeline = X[:, 3:].astype(dtype), make_pipeline(scaler, make_xgboost())
    for model in (clone(pipeline), multiclass.OneVsRestClassifier(pipeline)):
        predictor = ovx.compile(model.fit(X_train, y))
        assert ovx.describe(predictor).path.endswith("trees")
        assert_same_predictions(predictor, model, X_train)


@pytest.mark.parametrize(
    "params", [{}, {"sublinear_tf": True}, {"norm": "l1"}], ids=str
)
def test_trees_after_float32_vectorizer_round_like_sklearn(params):
    documents, topics = make_documents(400)
    documents = [text + f" w{i % 9}" * (i % 40) for i, text in enumerate(documents)]
    vectorizer = TfidfVectorizer(dtype=np.float32, **params)
    model = make_pipeline(vectorizer, make_xgboost()).fit(documents, topics)
    actual = ovx.from_sklearn(vectorizer).transform(documents)
    assert_array_equal(actual.toarray(), vectorizer.transform(documents).toarray())
    assert_compiles(model, "trees", documents)


def test_isotonic_ensemble_float32_probabilities_are_summed_in_float64():
    X_float32 = X.astype(np.float32)
    model = CalibratedClassifierCV(make_xgboost(), cv=2, method="isotonic")
    model.fit(X_float32, Y_BINARY)
    for fold, constant in zip(model.calibrated_classifiers_, (0.4, 0.6), strict=True):
        fold.calibrators[0].fit(np.float32([0]), np.float32([constant]))
    assert model.predict(X_float32).all()  # The mean exceeds 0.5 by 1.5e-8.
    assert ovx.compile(model).predict(X_float32).all()


def test_trees_input_validation_is_same_before_and_after_import():
    frame, X_int64 = pd.DataFrame(X).add_prefix("a b"), LAYOUTS["int64 CSR"](X[:3])
    booster = ovx.OneVsRestClassifier(make_lightgbm()).fit(frame, y)
    forest = ovx.OneVsRestClassifier(MODELS["forest"]).fit(X[:300], y[:300])
    for _ in range(2):
        assert len(booster.predict(frame[:3])) == 3
        with pytest.raises(ValueError, match="feature names"):
            booster.predict(frame.iloc[:3, ::-1])
        assert_array_equal(forest.predict(X_int64), forest.predict(X[:3]))
        ovx.describe(booster), ovx.describe(forest)  # Forces the import.


@pytest.mark.parametrize("name", ["forest", "histogram", "xgboost", "lightgbm"])
def test_trees_single_class_output_matches_sklearn(name):
    if name == "xgboost":
        pytest.importorskip("xgboost", "3.2")  # Older versions cannot fit one class.
    Y = np.c_[Y_BINARY, 0 * y]
    model = MultiOutputClassifier(MODELS[name]).fit(X[:300], Y[:300])
    assert_compiles(model, "trees", X)


@parametrize_models
@pytest.mark.parametrize(
    "columns", [[f"a b{i}" for i in range(9)], range(9)], ids=["named", "unnamed"]
)
def test_trees_dataframe_input_matches_model(name, columns):
    frame = pd.DataFrame(X[:300], columns=columns).astype({columns[0]: "Int64"})
    if name != "boosting":
        frame.iloc[::9, 0] = pd.NA
    for model in (
        fit_model(name, frame),
        ovx.OneVsRestClassifier(MODELS[name]).fit(frame, y[:300] % 3),
    ):
        predictor = ovx.compile(model)
        assert_same_predictions(predictor, model, frame[:50])
    if isinstance(columns, list):
        with pytest.raises(ValueError, match="feature names"):
            predictor.predict(frame[columns[::-1]])
        skip_unless_sklearn_supports_polars()
        polars_frame = pytest.importorskip("polars").from_pandas(frame)
        assert_array_equal(predictor.predict(polars_frame), model.predict(frame))


@pytest.mark.parametrize(
    ("name", "X_invalid", "message"),
    [
        ("forest", replace_random_entries(X, np.inf), "infinity"),
        ("forest", X * 1e39, "too large"),
        ("forest", sp.csr_matrix(replace_random_entries(X)), "NaN"),
        ("boosting", replace_random_entries(X), "NaN"),
        ("histogram", sp.csr_matrix(X), "dense"),
    ],
)
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_trees_input_rejected_by_model_raises(name, X_invalid, message):
    for model in (get_binary_model(name), ovx.compile(get_binary_model(name))):
        for batch in (X_invalid, X_invalid[:9]):
            with pytest.raises((ValueError, TypeError), match=message):
                model.predict(batch)


def compute_squared_loss_derivatives(y_true, raw_scores):
    return raw_scores - y_true, np.ones(len(y_true))


X_CATEGORICAL = pd.DataFrame({"a": pd.Categorical(y), "b": X[:, 3]})


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("model", "X", "reason"),
    [
        (make_xgboost(booster="dart", rate_drop=0.5), X, "dart"),
        (make_xgboost(booster="gblinear"), X, "gblinear"),
        (
            make_xgboost(objective=compute_squared_loss_derivatives),
            X,
            "custom objective",
        ),
        (make_xgboost(objective="binary:hinge"), X, "binary:hinge"),
        (make_xgboost(enable_categorical=True), X_CATEGORICAL, "categorical"),
        (make_lightgbm(), X_CATEGORICAL, "categorical"),
        (make_lightgbm(categorical_feature=[0]), np.c_[y, y], "categorical"),
        (make_lightgbm(boosting_type="dart"), X, "dart"),
        (make_lightgbm(boosting_type="rf", subsample=0.5, subsample_freq=1), X, "rf"),
        (make_lightgbm(linear_tree=True), X, "linear_tree"),
        (make_lightgbm(zero_as_missing=True), X, "zero_as_missing"),
        (make_lightgbm(sigmoid=2), X, "sigmoid:2"),
        (
            make_lightgbm(objective=compute_squared_loss_derivatives),
            X,
            "custom objective",
        ),
        (make_lightgbm(pred_early_stop=True), X, "pred_early_stop"),
        (HistGradientBoostingClassifier(max_iter=3), X_CATEGORICAL, "categorical"),
        (GradientBoostingClassifier(loss="exponential", n_estimators=3), X, "exponen"),
        (
            GradientBoostingClassifier(init=LogisticRegression(), n_estimators=3),
            X,
            "init",
        ),
    ],
)
def test_trees_unsupported_parameter_is_named_in_fallback_reason(model, X, reason):
    model = clone(model).fit(X, Y_BINARY)
    predictor = ovx.compile(model)
    description = ovx.describe(predictor)
    assert description.path == "generic" and reason in description.reason
    assert_array_equal(predictor.predict(X), model.predict(X))


def test_tree_importers_unknown_field_raises_unsupported(monkeypatch):
    """Simulate a future library version that adds a field to its model format."""
    models = [get_binary_model(name) for name in ("xgboost", "lightgbm", "forest")]
    dump = models[0].get_booster().save_raw("json").replace(b'"id"', b'"new_field"')
    text = models[1].booster_.model_to_string().replace("num_cat", "new_field")
    monkeypatch.setattr("xgboost.Booster.save_raw", lambda *_: dump)
    monkeypatch.setattr(lightgbm.Booster, "model_to_string", lambda *_, **__: text)
    internals.set_sklearn_tree_parameters(monkeypatch, ["new_field"])
    for model in models:
        with pytest.raises(internals.UnsupportedModelError, match="new_field"):
            internals.import_estimator(model)


def make_corrupted_model(name, field, value):
    """Return a one-vs-rest model with `field` of one root node set to `value`."""
    model = copy_one_vs_rest(name)
    estimator = model.estimators_[2]
    if name == "histogram":
        nodes = estimator._predictors[3][0].nodes
        if field == "children_left":
            nodes["left"][0] = abs(value)  # This field is unsigned.
        else:
            nodes["feature_idx"][0] = value
    else:
        trees = np.array(getattr(estimator, "estimators_", [estimator]), object)
        getattr(trees.flat[-1].tree_, field)[0] = value
    return model


@pytest.mark.parametrize("name", ["tree", "forest", "boosting", "histogram"])
@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("children_left", 0),
        ("children_left", 10**6),
        ("children_left", -70000),
        ("feature", 9),
        ("feature", -3),
    ],
)
def test_trees_invalid_node_raises(name, field, value):
    model = make_corrupted_model(name, field, value)
    for call in (
        lambda: model.predict(X[:1]),
        lambda: ovx.compile(model),
        lambda: ovx.compile(model.estimators_[2]),
        lambda: ovx.predict_top_k(model.estimators_[2], X[:1], 1),
        lambda: pickle.loads(pickle.dumps(model)).predict(X[:1]),
    ):
        with pytest.raises(ValueError, match="tree is invalid"):
            call()


def test_trees_small_batches_do_not_build_bitsliced_form(record_calls, created_kernels):
    model = ovx.OneVsRestClassifier(MODELS["forest"]).fit(X[:300], y[:300])
    row_counts = record_calls(RandomForestClassifier, "predict_proba")
    assert_array_equal(model.predict_proba(X[:3]), model.predict_proba(X[:3]))
    assert len(created_kernels["TraversalEnsemble"]) == 1
    assert not created_kernels["BitslicedEnsemble"]
    row_counts.clear()
    model.predict(X)
    assert not row_counts and len(created_kernels["BitslicedEnsemble"]) == 1


def test_forest_python_fallback_uses_one_thread(monkeypatch):
    """Concurrent calls of forest methods would reset each other's warning filters."""
    model = ovx.OneVsRestClassifier(MODELS["forest"]).fit(X[:300], y[:300])
    internals.set_fallback_threads(monkeypatch, 4)
    internals.forbid_parallel_fallback(monkeypatch)
    assert len(model.set_params(n_jobs=4).predict(X[:3])) == 3


@pytest.mark.parametrize("n_rows", [3, 30_000])
def test_trees_mutated_leaf_values_affect_next_call(n_rows):
    X_test = np.resize(X, (n_rows, 9))
    model = ovx.OneVsRestClassifier(MODELS["tree"]).fit(X, y)
    assert ovx.describe(model).path == "trees"
    for estimator in model.estimators_:
        estimator.tree_.value[:] = 1, 0
    for expected_class in (2, 1):
        model.predict(X_test)
        model.estimators_[expected_class].tree_.value[:] = 0, 1
        assert (model.predict(X_test) == expected_class).all()
