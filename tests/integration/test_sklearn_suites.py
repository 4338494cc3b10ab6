"""scikit-learn's own tests and estimator checks, run on ovx's classes."""

import importlib.util
import sys
import warnings
from unittest import mock

import pytest
from sklearn.exceptions import SkipTestWarning
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import parametrize_with_checks

import ovx
from tests.helpers import IGNORE_CONSTANT_LABELS

pytestmark = pytest.mark.filterwarnings(
    IGNORE_CONSTANT_LABELS,
    # The text tests emit these warnings with scikit-learn's classes too.
    "ignore:The least populated class",
    "ignore:matching against an empty string",
    "ignore:The parameter '.*' will not be used",
    "ignore:Your stop_words may be inconsistent",
)

EXPECTED_FAILURES = {
    "test_ovr_single_label_predict_proba_zero": "a row of zeros becomes uniform",
    "test_ovr_always_present": "a constant label scores -10 or 10, not 0 or 1",
    "test_label_encoders_do_not_have_set_output": "MultiLabelBinarizer has set_output",
}


def import_patched_suite(suite, patch_target, ovx_module):
    """Import `suite` with the public names of `ovx_module` patched into the target."""
    spec = importlib.util.find_spec(suite)
    module = sys.modules[suite] = importlib.util.module_from_spec(spec)  # for pickle
    replacements = {name: getattr(ovx_module, name) for name in ovx_module.__all__}
    with mock.patch.multiple(patch_target, **replacements):
        spec.loader.exec_module(module)
    assert all(
        getattr(module, name) is getattr(ovx_module, name)
        for name in ovx_module.__all__
    )
    return module


def materialize_parameters(test):
    """Convert the parametrize cases of `test` to lists: pytest warns of generators."""
    for index, mark in enumerate(marks := getattr(test, "pytestmark", [])):
        if mark.name == "parametrize":
            names, cases = mark.args
            marks[index] = pytest.mark.parametrize(
                names, list(cases), **mark.kwargs
            ).mark
    return test


def register_suite(suite, patch_target, ovx_module):
    """Add all tests of `suite` to this module."""
    module = import_patched_suite(suite, patch_target, ovx_module)
    for name, test in vars(module).items():
        if name in EXPECTED_FAILURES:
            test = mark_expected_failure(test, EXPECTED_FAILURES[name])
        if name.startswith("test_"):
            globals()[name] = materialize_parameters(test)


def register_routing_tests():
    """Add scikit-learn's metadata routing tests, restricted to ovx's classes."""
    suite = "sklearn.tests.test_metaestimators_metadata_routing"
    module = import_patched_suite(suite, "sklearn.multiclass", ovx.multiclass)
    cases = [
        pytest.param(case, id=case["metaestimator"].__name__)
        for case in module.METAESTIMATORS
        if case["metaestimator"].__module__ == "ovx"
    ]
    assert len(cases) == 3
    for name, test in vars(module).items():
        marks = getattr(test, "pytestmark", [])
        for mark in [m for m in marks if m.args[:1] == ("metaestimator",)]:
            marks.remove(mark)
            globals()[name] = pytest.mark.parametrize("metaestimator", cases)(test)
    assert "test_error_on_missing_requests_for_sub_estimator" in globals()


def mark_expected_failure(test, reason):
    """Mark `test` as xfail, or only its MultiLabelBinarizer case if it has one."""
    failure = pytest.mark.xfail(reason=reason)
    if not hasattr(test, "pytestmark") or "MultiLabelBinarizer" not in reason:
        return failure(test)
    argument, encoders = test.pytestmark.pop().args
    cases = [
        pytest.param(
            encoder, marks=[failure] * isinstance(encoder, ovx.MultiLabelBinarizer)
        )
        for encoder in encoders
    ]
    return pytest.mark.parametrize(argument, cases)(test)


register_suite("sklearn.tests.test_multiclass", "sklearn.multiclass", ovx.multiclass)
register_suite(
    "sklearn.feature_extraction.tests.test_text",
    "sklearn.feature_extraction.text",
    ovx.feature_extraction.text,
)
register_suite(
    "sklearn.preprocessing.tests.test_label",
    "sklearn.preprocessing._label",
    ovx.preprocessing,
)
register_routing_tests()


def parametrize_estimator_checks(estimators):
    """Parametrize with estimator checks, ignoring the binarizers' skip warnings.

    The binarizers take no X, so few checks apply to them.
    """

    def parametrize(test):
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".*Binarizer", SkipTestWarning)
            return materialize_parameters(parametrize_with_checks(estimators)(test))

    return parametrize


@pytest.mark.filterwarnings("ignore:Maximum number of iteration reached")
@parametrize_estimator_checks(
    [
        ovx.OneVsRestClassifier(LogisticRegression()),
        ovx.OneVsRestClassifier(SGDClassifier(n_iter_no_change=20, random_state=0)),
        ovx.OneVsRestClassifier(LogisticRegression(), fit_method="joint"),
        ovx.OneVsOneClassifier(LogisticRegression()),
        ovx.OneVsOneClassifier(SGDClassifier(n_iter_no_change=20, random_state=0)),
        ovx.OneVsOneClassifier(LogisticRegression(), combine="coupling"),
        ovx.OneVsOneClassifier(
            DecisionTreeClassifier(min_weight_fraction_leaf=0.01, random_state=0)
        ),
        ovx.OutputCodeClassifier(LogisticRegression(), code_size=3, random_state=0),
        ovx.LabelBinarizer(),
        ovx.MultiLabelBinarizer(),
    ]
)
def test_estimator_passes_sklearn_checks(estimator, check):
    check(estimator)
