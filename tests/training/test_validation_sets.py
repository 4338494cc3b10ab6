"""Validation sets are converted to the rows and targets of each binary problem."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone, config_context
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.linear_model import SGDClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import threadpool_limits

from ovx import OneVsOneClassifier, OneVsRestClassifier
from tests.helpers import (
    INCREMENTAL_META_ESTIMATORS,
    META_ESTIMATORS,
    make_multiclass_data,
    make_multilabel_data,
    make_seeded_classifier,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
CLASS_NAMES = np.array(["d", "c", "b", "a"])


@pytest.fixture(autouse=True)
def metadata_routing():
    with config_context(enable_metadata_routing=True):
        yield


class RecordingClassifier(SGDClassifier):
    """Stores the arguments of its last `fit` or `partial_fit` in `arguments_`."""

    def fit(
        self,
        X,
        y,
        sample_weight=None,
        X_val=None,
        y_val=None,
        sample_weight_val=None,
        eval_set=None,
        eval_X=None,
        eval_y=None,
        eval_sample_weight=None,
        eval_class_weight=None,
        feature_weights=None,
    ):
        self.arguments_ = {k: v for k, v in locals().items() if v is not self}
        self.classes_ = np.unique(y)
        return self

    def partial_fit(self, X, y, classes, X_val=None, y_val=None):
        return self.fit(X, y, X_val=X_val, y_val=y_val)


def request_fit_params(estimator, names, **aliases):
    return estimator.set_fit_request(**dict.fromkeys(names, True) | aliases)


def get_recorded_arguments(model):
    """Return the `arguments_` of each non-constant binary model."""
    classifiers = [m[-1] if isinstance(m, Pipeline) else m for m in model.estimators_]
    arguments_per_model = [
        classifier.arguments_
        for classifier in classifiers
        if hasattr(classifier, "arguments_")
    ]
    assert arguments_per_model
    return arguments_per_model


@pytest.mark.parametrize(
    "style", ["X_val", "eval_set list", "eval_set pair", "eval_X", "eval_X tuple"]
)
@pytest.mark.parametrize(
    ("meta_estimator", "make_data"),
    [(cls, make_multiclass_data) for cls in META_ESTIMATORS]
    + [(cls, make_multilabel_data) for cls in INCREMENTAL_META_ESTIMATORS],
)
@pytest.mark.parametrize("n_classes", [2, 4])
def test_validation_set_of_reversed_rows_is_passed_in_reversed_order(
    meta_estimator, make_data, n_classes, style
):
    """`X_val` has as many rows as `X`, but must not be sliced as a per-row argument."""
    X, y = make_data(n_classes)
    y, weights = CLASS_NAMES[y] if y.ndim == 1 else y, np.arange(1.0, 201)
    X_val, y_val, weights_val = X[::-1], y[::-1], weights[::-1]
    kwargs = {
        "X_val": {"X_val": X_val, "y_val": y_val, "sample_weight_val": weights_val},
        "eval_set list": {
            "eval_set": [(X, y), (X_val, y_val)],
            "eval_sample_weight": [None, weights_val],
        },
        "eval_set pair": {
            "eval_set": (X_val, y_val),
            "eval_sample_weight": {0: list(weights_val)},
        },
        "eval_X": {
            "eval_X": X_val,
            "eval_y": y_val.tolist(),
            "eval_sample_weight": [weights_val],
        },
        "eval_X tuple": {
            "eval_X": (X, X_val),
            "eval_y": (y, y_val),
            "eval_sample_weight": [weights, weights_val],
        },
    }[style] | {"sample_weight": weights}
    estimator = request_fit_params(RecordingClassifier(), kwargs)
    model = make_seeded_classifier(meta_estimator, estimator).fit(X, y, **kwargs)
    for arguments in get_recorded_arguments(model):
        if style == "X_val":
            last_set = (
                arguments["X_val"],
                arguments["y_val"],
                arguments["sample_weight_val"],
            )
        else:
            pair = arguments["eval_X"], arguments["eval_y"]
            pairs = list(zip(*pair, strict=True)) if style == "eval_X tuple" else [pair]
            pairs = arguments["eval_set"] or pairs
            last_set = *pairs[-1], arguments["eval_sample_weight"][-1]
        for values, name in zip(last_set, ("X", "y", "sample_weight"), strict=True):
            assert_array_equal(values[::-1], arguments[name])


@pytest.mark.parametrize("container", [np.asarray, sp.coo_array])
@pytest.mark.parametrize("meta_estimator", META_ESTIMATORS)
def test_validation_set_with_alias_in_pipeline_is_transformed(
    meta_estimator, container
):
    X, y = make_multiclass_data(3)
    y = CLASS_NAMES[y]
    classifier = request_fit_params(RecordingClassifier(), ["X_val"], y_val="y_alias")
    steps = [("scaler", StandardScaler(with_mean=False)), ("classifier", classifier)]
    pipeline = Pipeline(steps, transform_input=["X_val"])
    model = make_seeded_classifier(meta_estimator, pipeline)
    model.fit(X, y, X_val=container(X[::-1]), y_alias=y[::-1])
    for arguments in get_recorded_arguments(model):
        assert_allclose(
            sp.csr_array(arguments["X_val"]).toarray()[::-1], arguments["X"]
        )
        assert_array_equal(arguments["y_val"][::-1], arguments["y"])


@pytest.mark.parametrize("transform_input", [None, ["X_val"]])
@pytest.mark.parametrize("uses_zero_weights", [False, True])
def test_validation_set_missing_class_falls_back_to_training_rows(
    uses_zero_weights, transform_input
):
    X, y = make_multiclass_data(4)
    rows = np.flatnonzero((y < 2) | uses_zero_weights)[::-1]
    kwargs = {"X_val": X[rows], "y_val": y[rows], "sample_weight_val": y[rows] < 2}
    classifier = request_fit_params(RecordingClassifier(), kwargs)
    steps = [("scaler", StandardScaler()), ("classifier", classifier)]
    model = OneVsOneClassifier(Pipeline(steps, transform_input=transform_input))
    with pytest.warns(
        UserWarning, match=r"rows for \['the pair \(0, 2\)"
    ) as warning_records:
        model.fit(X, y, **kwargs)
    assert len(warning_records) == 1
    validated_arguments, *fallback_arguments = get_recorded_arguments(model)
    assert_array_equal(validated_arguments["y_val"][::-1], validated_arguments["y"])
    for arguments in fallback_arguments:
        assert_allclose(arguments["X_val"], arguments["X"])
        assert_array_equal(arguments["y_val"], arguments["y"])
        assert arguments["sample_weight_val"] is None


@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize("meta_estimator", INCREMENTAL_META_ESTIMATORS)
def test_validation_labels_in_dataframe_match_by_name(meta_estimator, method):
    X, Y = make_multilabel_data(4)
    Y = pytest.importorskip("pandas").DataFrame(Y, columns=CLASS_NAMES)
    estimator = request_fit_params(RecordingClassifier(), ["X_val", "y_val"])
    model = meta_estimator(estimator.set_partial_fit_request(X_val=True, y_val=True))
    getattr(model, method)(X, Y, X_val=X, y_val=Y.iloc[:, ::-1])
    for arguments in get_recorded_arguments(model):
        assert_array_equal(arguments["y_val"], arguments["y"])
    with pytest.raises(ValueError, match="names in the validation y"):
        getattr(model, method)(X, Y, X_val=X, y_val=Y.rename(columns={"a": "z"}))


def test_per_feature_argument_with_square_x_is_not_sliced():
    X, y = make_multiclass_data(3, 12, 12)
    estimator = request_fit_params(RecordingClassifier(), ["feature_weights"])
    model = OneVsOneClassifier(estimator).fit(X, y, feature_weights=np.ones(12))
    for arguments in get_recorded_arguments(model):
        assert len(arguments["feature_weights"]) == 12


def test_validation_set_invalid_raises():
    X, y = make_multiclass_data(3)
    for kwargs, message in (
        ({"X_val": X, "y_val": y + 1}, r"has \[3\], which y lacks"),
        ({"X_val": X, "y_val": np.eye(3)[y]}, "multilabel"),
        ({"X_val": X[:9], "y_val": y}, "`X_val` has 9 rows for 200"),
        ({"X_val": X, "y_val": y, "sample_weight_val": X}, r"shape \(200, 7\)"),
        ({"eval_set": [X, y]}, r"list of \(X, y\) pairs"),
        ({"eval_X": (X, X), "eval_y": y}, "`eval_y` must be a tuple of the same"),
        ({"eval_set": [(X, y)], "eval_sample_weight": y}, "must be a list"),
        ({"eval_set": [(X, y)], "eval_sample_weight": [y[:9]]}, "has 9 rows"),
        ({"eval_set": [(X, y)], "eval_class_weight": [{2: 5}]}, "only the classes"),
    ):
        model = OneVsOneClassifier(request_fit_params(RecordingClassifier(), kwargs))
        with pytest.raises(ValueError, match=message):
            model.fit(X, y, **kwargs)


def make_early_stopping_booster(library):
    """Return a booster, and a function that builds its validation arguments."""
    if library == "sklearn":
        booster = HistGradientBoostingClassifier(
            max_iter=25, early_stopping=True, n_iter_no_change=2, learning_rate=0.5
        )
        if not has_fit_parameter(booster, "X_val"):
            pytest.skip("needs scikit-learn 1.7")
        return booster, lambda X, y, weights: {
            "X_val": X,
            "y_val": y,
            "sample_weight_val": weights,
        }
    module, params = pytest.importorskip(library), {"n_estimators": 25, "n_jobs": 1}
    if library == "xgboost":
        booster = module.XGBClassifier(early_stopping_rounds=2, **params)
        return booster, lambda X, y, weights: {
            "eval_set": [(X, y)],
            "sample_weight_eval_set": [weights],
        }
    booster = module.LGBMClassifier(early_stopping_round=2, verbose=-1, **params)
    if not has_fit_parameter(booster, "eval_X"):
        pytest.skip("needs LightGBM 4.7")
    return booster, lambda X, y, weights: {
        "eval_X": X,
        "eval_y": y,
        "eval_sample_weight": [weights],
    }


@pytest.fixture
def single_openmp_thread():
    """OpenMP threads only add overhead on such small data."""
    with threadpool_limits(1, "openmp"):
        yield


@pytest.mark.usefixtures("single_openmp_thread")
@pytest.mark.parametrize("library", ["sklearn", "xgboost", "lightgbm"])
@pytest.mark.parametrize("meta_estimator", [OneVsRestClassifier, OneVsOneClassifier])
def test_booster_early_stopping_matches_binary_fit(meta_estimator, library):
    booster, build_kwargs = make_early_stopping_booster(library)
    X, y = make_multiclass_data(3, 400)
    X, X_val = np.split(X, 2)
    y, y_val = np.split(y, 2)
    weights = np.linspace(1, 2, 200)
    kwargs = build_kwargs(X_val, CLASS_NAMES[::-1][y_val], weights)
    model = meta_estimator(make_pipeline(request_fit_params(booster, kwargs)))
    model.fit(X, CLASS_NAMES[::-1][y], **kwargs)
    # The last problem is class 2 against class 1, or against the rest.
    min_class = 1 if meta_estimator is OneVsOneClassifier else 0
    train_mask, validation_mask = y >= min_class, y_val >= min_class
    kwargs = build_kwargs(
        X_val[validation_mask], y_val[validation_mask] // 2, weights[validation_mask]
    )
    expected = clone(booster).fit(X[train_mask], y[train_mask] // 2, **kwargs)
    assert_allclose(model.estimators_[-1].predict_proba(X), expected.predict_proba(X))
    mask = y_val == 0
    with pytest.warns(UserWarning, match="validated on their training rows"):
        model.fit(X, y, **build_kwargs(X_val[mask], y_val[mask], weights[mask]))
    assert model.score(X, y) > 0.8
