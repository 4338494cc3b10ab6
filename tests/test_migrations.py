"""Models saved in every released format version load with unchanged outputs."""

import json
import pickle

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose

import ovx
from ovx._utils.versioned_state import FORMAT_VERSION
from tests.saved import make

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning"),
    pytest.mark.skipif(
        np.lib.NumpyVersion(np.__version__) < "2.0.0",
        reason="NumPy 1 cannot read the arrays of NumPy 2",
    ),
]

SAVED_SKLEARN_VERSION = "1.9.1"  # the version that wrote the files in `tests/saved`
PATHS = sorted(make.DIRECTORY.glob("*.pickle"))


def load_models(path):
    if sklearn.__version__ != SAVED_SKLEARN_VERSION and "arrays" not in path.stem:
        pytest.skip(f"this pickle requires scikit-learn {SAVED_SKLEARN_VERSION}")
    return pickle.loads(path.read_bytes())


@pytest.mark.parametrize("path", PATHS, ids=lambda path: path.stem)
def test_saved_model_of_any_format_version_preserves_outputs(instruction_set, path):
    models = load_models(path)
    for key, expected in json.loads(path.with_suffix(".json").read_text()).items():
        name, is_top_k, _ = key.partition(": top-k")
        compute = make.compute_top_scores if is_top_k else make.compute_outputs
        expected = np.array(expected)
        expected[expected == -1e30] = -10  # format 1's score of an unseen label
        repr(models[name])  # raises if a constructor parameter is missing
        for model in models[name], pickle.loads(pickle.dumps(models[name])):
            actual = compute(name, model)
            assert_allclose(actual, expected, rtol=1e-9, atol=1e-14, err_msg=key)


def test_saved_files_cover_every_format():
    formats = {path.stem.partition("-")[0] for path in PATHS}
    assert formats == {f"format{n}" for n in range(1, FORMAT_VERSION + 1)}


def test_private_module_paths_resolve_to_public_objects():
    transformer = load_models(make.DIRECTORY / "format3-extended.pickle")["function"]
    assert len(transformer.functions_) == 12
    assert all(getattr(ovx, f.__name__) is f for f in transformer.functions_)
    assert transformer.description_.path == "linear"


def test_import_of_unknown_private_module_raises():
    with pytest.raises(ModuleNotFoundError):
        __import__("ovx._functions.unknown")


def test_format2_predictor_without_later_keys_preserves_outputs(monkeypatch):
    defaults = {"n_summarised": 1, "scalers": (), "weightless": (), "steps": ()}
    defaults |= {"yes_at_neutral": False, "respells_names": False}
    removed_keys = set()

    def remove_defaults(state):
        for key, value in list(state.items()):
            if isinstance(value, dict):
                remove_defaults(value)
            elif key in defaults and value == defaults[key]:
                removed_keys.add(key)
                del state[key]
        return state

    path = make.DIRECTORY / "format2-predictors-arrays.pickle"
    expected_models, set_state = load_models(path), ovx.Predictor.__setstate__
    monkeypatch.setattr(
        ovx.Predictor,
        "__setstate__",
        lambda self, state: set_state(self, remove_defaults(state)),
    )
    for name, model in load_models(path).items():
        expected = make.compute_outputs(name, expected_models[name])
        assert_allclose(make.compute_outputs(name, model), expected)
    assert removed_keys == set(defaults)
