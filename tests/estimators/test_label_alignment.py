"""Tests of `label_names`, and of label columns added between `partial_fit` calls."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.linear_model import LogisticRegression, SGDClassifier
from sklearn.pipeline import make_pipeline

import ovx
from tests.helpers import (
    INCREMENTAL_META_ESTIMATORS,
    LABEL_NAMES,
    make_multiclass_data,
    make_multilabel_data,
)

pl = pytest.importorskip("polars")
X, Y = make_multilabel_data()
SGD_CLASSIFIER = SGDClassifier(random_state=0)
Y_FRAME = pd.DataFrame(Y, columns=LABEL_NAMES)


@pytest.mark.parametrize("cls", INCREMENTAL_META_ESTIMATORS)
@pytest.mark.parametrize("container", [tuple, np.array, pd.Index, pl.Series])
def test_label_names_with_sparse_y_equal_frame_columns(cls, container):
    model = cls(SGD_CLASSIFIER)
    model.fit(X, sp.csr_array(Y), label_names=container(LABEL_NAMES))
    assert list(model.label_names_) == LABEL_NAMES
    assert {type(name) for name in model.label_names_} == {str}
    expected = cls(SGD_CLASSIFIER).fit(X, Y_FRAME)
    assert ovx.predict_labels(model, X) == ovx.predict_labels(expected, X)
    assert not hasattr(model.fit(X, Y), "label_names_")


def test_label_names_in_pipeline_reach_estimator():
    pipeline = make_pipeline(ovx.OneVsRestClassifier(SGD_CLASSIFIER))
    pipeline.fit(X, Y, onevsrestclassifier__label_names=LABEL_NAMES)
    assert pipeline[0].label_names_.tolist() == LABEL_NAMES
    with config_context(enable_metadata_routing=True):
        pipeline[0].set_fit_request(label_names=True)
        pipeline.fit(X, Y, label_names=LABEL_NAMES[::-1])
    assert pipeline[0].label_names_[0] == "soul"


def test_label_names_with_frame_keep_column_order():
    model = ovx.OneVsRestClassifier(SGD_CLASSIFIER)
    model.fit(X, Y_FRAME, label_names=LABEL_NAMES[::-1])
    assert model.label_names_.tolist() == LABEL_NAMES


@pytest.mark.parametrize(
    ("y", "names", "message"),
    [
        (Y, LABEL_NAMES[:4], "4 names for 5 columns"),
        (Y, "abcde", "a list"),
        (Y, set(LABEL_NAMES), "a list"),
        (Y, list("abcda"), r"repeats \['a'\]"),
        (Y, [[name] for name in LABEL_NAMES], "cannot be a name"),
        (Y_FRAME, list("abcde"), "do not match"),
        (make_multiclass_data()[1], LABEL_NAMES, "one class in each row"),
    ],
)
def test_fit_invalid_label_names_raises(y, names, message):
    with pytest.raises(ValueError, match=message):
        ovx.OneVsRestClassifier(SGD_CLASSIFIER).fit(X, y, label_names=names)


def test_partial_fit_with_growing_binarizer_equals_separate_models():
    label_sets = [[LABEL_NAMES[j] for j in np.flatnonzero(row)] for row in Y]
    binarizer = ovx.MultiLabelBinarizer(sparse_output=True)
    model, reference_by_name = ovx.OneVsRestClassifier(SGD_CLASSIFIER), {}
    for n_labels in (1, 1, 3, 5):
        batch = [
            [label for label in row if label in LABEL_NAMES[:n_labels]]
            for row in label_sets
        ]
        indicator = binarizer.partial_fit(batch).transform(batch)
        model.partial_fit(X, indicator, label_names=binarizer.classes_)
        for name in LABEL_NAMES[:n_labels]:
            reference = reference_by_name.setdefault(
                name, SGDClassifier(random_state=0)
            )
            reference.partial_fit(X, Y_FRAME[name].to_numpy(), [0, 1])
        assert model.predict(X).shape == (200, n_labels)
    assert_array_equal(model.label_names_, binarizer.classes_)
    assert_array_equal(
        model.coef_, [reference_by_name[name].coef_[0] for name in binarizer.classes_]
    )


def test_one_vs_one_partial_fit_with_new_labels_keeps_pair_models():
    extended_model = (
        ovx.OneVsOneClassifier(SGD_CLASSIFIER)
        .partial_fit(X, Y[:, :3])
        .partial_fit(X, Y)
    )
    one_batch_model = ovx.OneVsOneClassifier(SGD_CLASSIFIER).partial_fit(X, Y)
    two_batch_model = (
        ovx.OneVsOneClassifier(SGD_CLASSIFIER).partial_fit(X, Y).partial_fit(X, Y)
    )
    # The models of the first three labels, and of the pairs (0, 1), (0, 2) and (1, 2).
    existing_indices = {0, 1, 2, 5, 6, 9}
    for index, estimator in enumerate(extended_model.estimators_):
        expected = two_batch_model if index in existing_indices else one_batch_model
        assert_array_equal(estimator.coef_, expected.estimators_[index].coef_)


@pytest.mark.parametrize(
    ("first_target", "second_target", "names"),
    [
        (Y[:, :3], Y, None),
        (Y_FRAME[LABEL_NAMES[:3]], Y_FRAME, LABEL_NAMES),
        (
            Y_FRAME[LABEL_NAMES[:3]],
            Y_FRAME[["jazz", "folk", "pop", "soul", "rock"]],
            LABEL_NAMES,
        ),
        (Y_FRAME[LABEL_NAMES[:3]], Y, [*LABEL_NAMES[:3], 3, 4]),
    ],
)
def test_partial_fit_with_new_columns_keeps_label_indices(
    first_target, second_target, names
):
    model = ovx.OneVsRestClassifier(SGD_CLASSIFIER, threshold=[0.3] * 3).partial_fit(
        X, first_target
    )
    model.partial_fit(X, second_target, classes=range(5))
    expected = (
        ovx.OneVsRestClassifier(SGD_CLASSIFIER)
        .partial_fit(X, Y[:, :3])
        .partial_fit(X, Y)
    )
    assert_array_equal(model.predict(X), expected.decision_function(X) > 0.3)
    np.testing.assert_equal(
        getattr(model, "label_names_", None), np.array(names, object)
    )


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (Y[:, :3], "3 columns for 4 labels"),
        (Y_FRAME[LABEL_NAMES[1:]], r"missing \['pop'\]"),
    ],
)
def test_partial_fit_with_missing_label_raises(y, message):
    model = ovx.OneVsRestClassifier(SGD_CLASSIFIER).partial_fit(
        X, Y_FRAME[LABEL_NAMES[:4]]
    )
    with pytest.raises(ValueError, match=message):
        model.partial_fit(X, y)
    assert model.predict(X).shape == (200, 4)


def test_partial_fit_with_label_names_renames_unnamed_labels():
    model = ovx.OneVsRestClassifier(SGD_CLASSIFIER).partial_fit(
        X, Y_FRAME[LABEL_NAMES[:3]]
    )
    model.partial_fit(X, Y).partial_fit(X, Y, label_names=LABEL_NAMES)
    assert model.label_names_.tolist() == LABEL_NAMES


@pytest.mark.parametrize("cls", INCREMENTAL_META_ESTIMATORS)
def test_score_with_reordered_frame_aligns_by_name(cls):
    X, Y = make_multilabel_data(4)
    frame = pd.DataFrame(Y, columns=list("wxyz"))
    model = cls(LogisticRegression()).fit(X, frame)
    assert model.score(X, frame[list("zyxw")]) == model.score(X, Y) > 0.4


def test_inverse_transform_integer_columns_are_treated_as_unnamed():
    binarizer = ovx.MultiLabelBinarizer().fit([["a", "b"]])
    frame = pd.DataFrame([[0, 1]], columns=[0, 1])
    assert binarizer.inverse_transform(frame) == [("b",)]


def test_binary_inverse_transform_rejects_only_negative_class_name():
    binarizer = ovx.LabelBinarizer().fit(["n", "y"])
    labels = binarizer.inverse_transform(pd.DataFrame({"pred": [1, 0]}))
    assert labels.tolist() == ["y", "n"]
    with pytest.raises(ValueError, match="do not match"):
        binarizer.inverse_transform(pd.DataFrame({"n": [1, 0]}))
