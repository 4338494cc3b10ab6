"""`fit` raises before training if the dense weights would exceed the memory limit."""

import pytest
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from sklearn.svm import LinearSVC

import ovx
from ovx import OneVsRestClassifier
from ovx._estimators import memory_check
from tests.helpers import make_sparse_topic_data

X, Y = make_sparse_topic_data()
SVM = LinearSVC(random_state=0)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (OneVsRestClassifier(SVM), r"need 0\.3 GB.* may use 0\.2 GB.* `prune`"),
        (OneVsRestClassifier(SVM, fit_method="joint", threshold="micro"), "`prune`"),
        (
            OneVsRestClassifier(make_pipeline(MaxAbsScaler(), TfidfTransformer(), SVM)),
            "`prune`",
        ),
        (OneVsRestClassifier(MultinomialNB()), r"need 1\.3 GB"),
        (ovx.OneVsOneClassifier(SVM), "820 linear models.* one-vs-rest"),
    ],
)
def test_fit_weights_above_memory_limit_raises_before_training(
    monkeypatch, model, message
):
    monkeypatch.setattr(memory_check, "get_memory_limit", lambda: 2e8)
    monkeypatch.setattr("ovx._training.trainer.Trainer.fit", None)
    X_wide = sp.csr_array((X.data, X.indices, X.indptr), (X.shape[0], 1_000_000))
    with pytest.raises(MemoryError, match=message):
        model.fit(X_wide, Y)
