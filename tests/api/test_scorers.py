"""Tests of `ovx.precision_at_k_scorer`."""

import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from sklearn import config_context
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import top_k_accuracy_score
from sklearn.model_selection import GridSearchCV, cross_val_score

import ovx
from tests.helpers import LABEL_NAMES, make_multiclass_data, make_multilabel_data

X, Y = make_multilabel_data()
SAMPLE_WEIGHTS = np.arange(200.0)


def make_classifier():
    return ovx.OneVsRestClassifier(LogisticRegression())


@pytest.mark.parametrize("k", [1, 3, 5])
def test_precision_at_k_multilabel_equals_mean_hit_rate(k):
    model = make_classifier().fit(X, Y, label_names=LABEL_NAMES)
    hits = np.take_along_axis(Y, np.argsort(-model.decision_function(X))[:, :k], 1)
    scorer = ovx.precision_at_k_scorer(k)
    for y in (
        Y,
        sp.coo_matrix(Y),
        pd.DataFrame(Y, columns=LABEL_NAMES)[LABEL_NAMES[::-1]],
    ):
        assert scorer(model, X, y) == pytest.approx(hits.mean())
    weighted_score = scorer(ovx.compile(model), X, Y, sample_weight=SAMPLE_WEIGHTS)
    assert weighted_score == pytest.approx(
        np.average(hits.mean(axis=1), weights=SAMPLE_WEIGHTS)
    )


@pytest.mark.parametrize("model", [make_classifier(), LogisticRegression()])
def test_precision_at_k_multiclass_equals_top_k_accuracy_over_k(model):
    X, y = make_multiclass_data()
    y = np.array(LABEL_NAMES)[y]
    accuracy = top_k_accuracy_score(y, model.fit(X, y).predict_proba(X), k=2)
    assert ovx.precision_at_k_scorer(2)(model, X, y) == pytest.approx(accuracy / 2)
    assert ovx.precision_at_k_scorer(2)(model, X, ["unseen"] * 200) == 0
    with pytest.raises(ValueError, match="type of `classes_`"):
        ovx.precision_at_k_scorer(2)(model, X, make_multiclass_data()[1])


def test_precision_at_k_in_search_supports_pickling_and_routing():
    scorer = ovx.precision_at_k_scorer(2)
    unweighted_score = cross_val_score(
        make_classifier(), X, Y, scoring=scorer, cv=2
    ).mean()
    search = GridSearchCV(
        make_classifier(), {}, scoring={"p": scorer, "f": "f1_micro"}, refit="p", cv=2
    )
    assert search.fit(X, Y, sample_weight=np.ones(200)).best_score_ == pytest.approx(
        unweighted_score
    )
    pickled_search = pickle.dumps(search)
    assert b"ovx._" not in pickled_search
    assert pickle.loads(pickled_search).score(X, Y) == scorer(search, X, Y)
    with config_context(enable_metadata_routing=True):
        model = make_classifier()
        model.estimator.set_fit_request(sample_weight=False)
        scorer.set_score_request(sample_weight=True)
        params = {"sample_weight": SAMPLE_WEIGHTS}
        assert (
            cross_val_score(model, X, Y, scoring=scorer, cv=2, params=params).mean()
            != unweighted_score
        )


def test_precision_at_k_invalid_input_raises():
    model = make_classifier().fit(X, Y)
    for k, y, message in (
        (0, Y, "at least 1"),
        (1.5, Y, "an integer"),
        (6, Y, "from 1 to 5"),
        (1, Y[:9], "y has 9"),
        (1, Y[:, :4], "4 columns for 5"),
        (1, Y[:, 0], "multilabel"),
    ):
        with pytest.raises(ValueError, match=message):
            ovx.precision_at_k_scorer(k)(model, X, y)
