"""Serialization round trips preserve outputs, and corrupt states are rejected."""

import copy
import io
import pickle
from functools import cache

import joblib
import numpy as np
import pytest
import scipy.sparse as sp
import skops.io
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import ovx
from ovx._predictor.serialization import TYPE_KEY
from ovx._utils.versioned_state import FORMAT_VERSION
from tests.estimators.helpers import is_exposed
from tests.helpers import META_ESTIMATORS, make_multiclass_data, make_multilabel_data
from tests.internals import get_response_methods
from tests.saved import make

pytestmark = pytest.mark.filterwarnings("ignore:Label .* is present in all")

X, y = make_multiclass_data()


def reload_with_joblib(model, path, **options):
    joblib.dump(model, path)
    return joblib.load(path, **options)


def reload_with_skops(model, path):
    skops.io.dump(model, path)
    return skops.io.load(path, trusted=skops.io.get_untrusted_types(file=path))


ROUND_TRIPS = {
    "pickle": lambda model, _: pickle.loads(pickle.dumps(model)),
    "deepcopy": lambda model, _: copy.deepcopy(model),
    "joblib": reload_with_joblib,
    "mmap": lambda model, path: reload_with_joblib(model, path, mmap_mode="r"),
    "skops": reload_with_skops,
}


@pytest.mark.parametrize(
    "base_estimator", [LogisticRegression(), SVC(), GaussianNB()], ids=repr
)
@pytest.mark.parametrize("cls", META_ESTIMATORS)
def test_round_trip_of_classifier_preserves_outputs(cls, base_estimator, tmp_path):
    model = cls(base_estimator).fit(X, np.array(list("vwxyz"), object)[y])
    for index, original_model in enumerate((model, ovx.compile(model))):
        expected = ovx.predict_top_k(original_model, X, 3)
        for name, reload in ROUND_TRIPS.items():
            loaded_model = reload(original_model, tmp_path / f"{name}{index}")
            assert_array_equal(ovx.predict_top_k(loaded_model, X, 3), expected, name)
            assert ovx.describe(loaded_model) == ovx.describe(original_model)


@pytest.mark.parametrize("round_trip", ROUND_TRIPS)
def test_round_trip_of_tagger_and_binarizer_preserves_outputs(round_trip, tmp_path):
    X, Y = make_multilabel_data()
    Y[:, 0] = 0
    tagger = ovx.OneVsRestClassifier(LogisticRegression(), threshold=0.2).fit(X, Y)
    binarizer = ovx.MultiLabelBinarizer(sep=",").fit(["a,b"])
    expected = tagger.predict(X), binarizer.transform(["b"])
    saved = [tagger, ovx.compile(tagger), binarizer]
    *taggers, binarizer = ROUND_TRIPS[round_trip](saved, tmp_path / "model")
    for tagger in taggers:
        assert_array_equal(tagger.predict(X), expected[0])
    assert_array_equal(binarizer.transform(["b"]), expected[1])


@pytest.mark.parametrize("round_trip", ["pickle", "deepcopy", "joblib", "mmap"])
@pytest.mark.parametrize("average", [False, True])
def test_partial_fit_after_loading_continues_training(round_trip, average, tmp_path):
    model = ovx.OneVsOneClassifier(SGDClassifier(average=average, random_state=0))
    model.partial_fit(X, y, range(5))
    loaded_model = ROUND_TRIPS[round_trip](model, tmp_path / "model")
    for instance in model, loaded_model:
        instance.partial_fit(X + 1, y)
    assert_array_equal(loaded_model.decision_function(X), model.decision_function(X))
    assert type(loaded_model.estimators_) is tuple


@pytest.mark.parametrize(
    "base_estimator", [LogisticRegression(), MultinomialNB()], ids=repr
)
def test_model_pickled_with_its_estimators_does_not_alias_them(base_estimator):
    model = ovx.OneVsRestClassifier(base_estimator).fit(abs(X), y)
    loaded_model, estimators = pickle.loads(pickle.dumps((model, model.estimators_)))
    assert not is_exposed(loaded_model)
    assert not {*map(id, estimators)} & {*map(id, loaded_model.estimators_)}
    assert_array_equal(loaded_model.predict_proba(abs(X)), model.predict_proba(abs(X)))


def test_loaded_model_with_mutated_frozen_step_preserves_outputs():
    base_estimator = make_pipeline(
        FrozenEstimator(StandardScaler().fit(X)), LogisticRegression()
    )
    model = ovx.OneVsRestClassifier(base_estimator).fit(X, y)
    loaded_model = pickle.loads(pickle.dumps(model))
    loaded_model.estimator[0].estimator.mean_ += 9
    assert_array_equal(loaded_model.predict_proba(X), model.predict_proba(X))


@pytest.mark.parametrize("cls", META_ESTIMATORS)
def test_file_size_of_linear_model_is_within_10_percent_of_sklearn(cls):
    X, y = make_multiclass_data(n_features=40)
    model = cls(LogisticRegression()).fit(X, y)
    model.predict(X)
    files = io.BytesIO(), io.BytesIO()
    for instance, file in zip((model, ovx.to_sklearn(model)), files, strict=True):
        joblib.dump(instance, file)
    assert files[0].tell() <= 1.1 * files[1].tell()


@cache
def fit_all_models():
    return make.fit_quietly(
        make.fit_strategies,
        make.fit_base_estimators,
        make.fit_sklearn_classifiers,
        make.fit_text_models,
    )


@cache
def compile_without_python():
    models = fit_all_models().items()
    predictors = {k: ovx.compile(m) for k, m in models if hasattr(m, "predict")}
    return {k: p for k, p in predictors.items() if not ovx.describe(p).python_steps}


def get_pickled_modules(value):
    class RecordingUnpickler(pickle.Unpickler):
        def find_class(self, module, name):
            modules.add(module)
            return super().find_class(module, name)

    modules = set()
    RecordingUnpickler(io.BytesIO(pickle.dumps(value))).load()
    return modules


def test_pickle_of_any_object_references_no_private_module():
    models = fit_all_models() | make.fit_quietly(make.fit_objects_with_references)
    predictors = [ovx.compile(m) for m in models.values() if hasattr(m, "predict")]
    modules = get_pickled_modules([models, predictors])
    ovx_modules = {name for name in modules if name.startswith("ovx")}
    assert ovx_modules == {"ovx", "ovx.feature_extraction.text"}


def test_pickle_of_compiled_predictor_references_only_numpy_and_ovx():
    predictors = compile_without_python()
    packages = {name.partition(".")[0] for name in get_pickled_modules(predictors)}
    assert packages == {"ovx", "numpy"}
    paths = {ovx.describe(instance).path for instance in predictors.values()}
    assert paths == {"linear", "pruned linear", "chained linear", "kernel", "trees"}


@pytest.mark.parametrize("is_compiled", [False, True])
@pytest.mark.parametrize("max_repacked_bytes", [0, 1 << 30])
def test_memory_mapped_weights_are_read_from_file(
    is_compiled, max_repacked_bytes, tmp_path, monkeypatch
):
    patch_target = "ovx._ir.operators.packed_weights._MAX_REPACKED_BYTES"
    monkeypatch.setattr(patch_target, max_repacked_bytes)
    model = ovx.OneVsRestClassifier(LogisticRegression()).fit(X, y)
    path, weight = tmp_path / "model", model.coef_[2, 3]
    saved = ovx.compile(model) if is_compiled else model
    loaded_model = reload_with_joblib(saved, path, mmap_mode="r")
    initial_scores = loaded_model.decision_function(np.eye(7))
    with path.open("r+b") as file:
        file.seek(path.read_bytes().index(weight.tobytes()))
        file.write((weight + 1).tobytes())
    assert_allclose(
        (loaded_model.decision_function(np.eye(7)) - initial_scores)[3, 2], 1
    )


def iter_entries(state):
    """Yield each dict of a saved state, with each of its keys."""
    for key, value in state.items():
        yield state, key
        for part in value if type(value) is tuple else (value,):
            if isinstance(part, dict) and TYPE_KEY in part:
                yield from iter_entries(part)


def load_predictor(state):
    predictor = object.__new__(ovx.Predictor)
    predictor.__setstate__(state)
    return predictor


def test_setstate_with_inconsistent_array_raises():
    for name, predictor in compile_without_python().items():
        state = predictor.__getstate__()
        for parent_state, key in iter_entries(state):
            if isinstance(array := parent_state[key], np.ndarray) and array.ndim:
                for parent_state[key] in (
                    array[:-1],
                    np.concatenate([array] * 2),
                    array[None],
                ):
                    with pytest.raises(ValueError, match="invalid"):
                        load_predictor(state)
                        pytest.fail(f"{name} loaded with a corrupt {key}")
                parent_state[key] = array


def generate_corrupt_values(value, rng):
    yield from (None, -1, 0, 2**40, "x", {9: 1}, (2**31, 2))
    if isinstance(value, np.ndarray) and value.dtype.kind in "if" and value.ndim:
        yield rng.integers(-(2**30), 2**30, value.shape).astype(value.dtype)
        yield from (value.repeat(2, axis=0)[::2], value.astype(">f8"))
        yield np.nan_to_num(value).clip(-9, 9).astype("i2")
    if isinstance(value, list) and value and isinstance(value[0], list):  # graph edges
        for index in range(2, len(value)):
            for n_inputs in 0, 1, 2:
                inputs = rng.integers(index, size=n_inputs).tolist()
                yield [*value[:index], inputs, *value[index + 1 :]]


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_setstate_with_corrupt_value_does_not_crash():
    rng, n_errors, tested_fields = np.random.default_rng(0), 0, set()
    errors = ValueError, TypeError, OverflowError, AttributeError, IndexError
    for name, predictor in compile_without_python().items():
        state = predictor.__getstate__()
        inputs = [make.TEXTS] if "text" in name else [make.X, sp.csr_array(make.X)]
        for parent_state, key in iter_entries(state):
            value, tag = parent_state[key], parent_state[TYPE_KEY]
            if tag != "graph" and (tag, key, type(value)) in tested_fields:
                continue
            tested_fields.add((tag, key, type(value)))
            for parent_state[key] in generate_corrupt_values(value, rng):
                try:
                    corrupt_predictor = load_predictor(state)
                    for rows in inputs:
                        for method in get_response_methods(corrupt_predictor):
                            getattr(corrupt_predictor, method)(rows)
                        ovx.predict_top_k(corrupt_predictor, rows, 2)
                except errors:
                    n_errors += 1
            parent_state[key] = value
    assert n_errors > 1000


@pytest.mark.parametrize("create", [ovx.LabelBinarizer, compile_without_python])
def test_unpickle_with_newer_format_version_raises(create, monkeypatch):
    model = create()
    monkeypatch.setattr("ovx._utils.versioned_state.FORMAT_VERSION", FORMAT_VERSION + 1)
    saved = pickle.dumps(model)
    monkeypatch.undo()
    with pytest.raises(ValueError, match=rf"format {FORMAT_VERSION + 1}.*Upgrade"):
        pickle.loads(saved)


def test_setstate_with_unknown_operator_raises():
    state = compile_without_python()["one-vs-rest"].__getstate__()
    state["graph"]["operators"][-1][TYPE_KEY] = "convolution"
    with pytest.raises(ValueError, match=r"'convolution'.*Upgrade"):
        load_predictor(state)
