"""Compiling and converting pipelines that contain vectorizers."""

import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn import clone, multiclass
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction import text as sklearn_text
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

import ovx
from ovx.feature_extraction import text
from tests.helpers import assert_same_predictions
from tests.internals import set_fallback_chunk_size
from tests.text.helpers import make_corpus

pl = pytest.importorskip("polars")
DOCUMENTS, y = make_corpus()
NEW_DOCUMENTS = make_corpus(seed=1)[0]
UNION = FeatureUnion(
    [
        ("words", text.TfidfVectorizer(ngram_range=(1, 2))),
        ("none", "drop"),
        (
            "characters",
            make_pipeline(
                sklearn_text.CountVectorizer(analyzer="char"),
                sklearn_text.TfidfTransformer(),
            ),
        ),
        ("counts", sklearn_text.CountVectorizer(max_features=9)),
    ],
    transformer_weights={"characters": 0.5},
)
COMPILABLE_STEPS = {
    "sklearn": [sklearn_text.TfidfVectorizer(sublinear_tf=True, stop_words="english")],
    "ovx": [text.TfidfVectorizer(strip_accents="unicode", dtype=np.float32)],
    "counts": [sklearn_text.CountVectorizer(binary=True)],
    "two steps": [text.CountVectorizer(), sklearn_text.TfidfTransformer(norm="l1")],
    "union": [UNION],
}


def fit_pipeline(steps, base_estimator=None):
    classifier = multiclass.OneVsRestClassifier(
        base_estimator or LogisticRegression(max_iter=500)
    )
    return clone(make_pipeline(*steps, classifier)).fit(DOCUMENTS, y)


@cache
def get_shared_pipeline(name):
    """Return a fitted pipeline, which tests must not mutate."""
    return fit_pipeline(COMPILABLE_STEPS[name])


@pytest.mark.parametrize("steps", COMPILABLE_STEPS)
@pytest.mark.parametrize("n_threads", [0, 3])
def test_compile_text_pipeline_matches_sklearn(steps, n_threads, force_threads):
    pipeline = get_shared_pipeline(steps)
    predictor = pickle.loads(pickle.dumps(ovx.compile(pipeline)))
    if n_threads:
        force_threads(n_threads)
    assert ovx.describe(predictor).python_steps == []
    assert b"sklearn" not in pickle.dumps(predictor)
    assert ovx.describe(predictor).endswith(" is compiled")
    for documents in (
        NEW_DOCUMENTS,
        NEW_DOCUMENTS[:1],
        NEW_DOCUMENTS[1:2],
        [""],
        pd.Series(NEW_DOCUMENTS),
        pl.Series(NEW_DOCUMENTS),
        np.array(NEW_DOCUMENTS),
    ):
        assert_same_predictions(predictor, pipeline, documents)
    assert_array_equal(
        predictor.predict(iter(NEW_DOCUMENTS)), pipeline.predict(NEW_DOCUMENTS)
    )


@pytest.mark.parametrize(
    "base_estimator",
    [SVC(), MultinomialNB(), DecisionTreeClassifier(max_depth=4, random_state=0)],
    ids=repr,
)
def test_compile_text_pipeline_with_any_base_estimator_matches_converted(
    base_estimator, monkeypatch
):
    set_fallback_chunk_size(monkeypatch, 64)
    pipeline = fit_pipeline(COMPILABLE_STEPS["sklearn"], base_estimator)
    assert_same_predictions(
        ovx.compile(pipeline), ovx.from_sklearn(pipeline), NEW_DOCUMENTS
    )


@pytest.mark.parametrize(
    ("steps", "description"),
    [
        (
            [sklearn_text.TfidfVectorizer(), TruncatedSVD(5)],
            "matrix at once. TruncatedSVD runs",
        ),
        (
            [FunctionTransformer(np.char.upper), sklearn_text.TfidfVectorizer()],
            "Vectorizer is compiled",
        ),
        (
            [sklearn_text.TfidfVectorizer(token_pattern=r"\S+")],
            "partly compiled: its token_pattern",
        ),
    ],
)
def test_describe_text_pipeline_reports_compiled_steps(steps, description):
    pipeline = fit_pipeline(steps)
    predictor = ovx.compile(pipeline)
    assert description in ovx.describe(predictor)
    assert_same_predictions(predictor, pipeline, NEW_DOCUMENTS)
    pipeline.steps[-1] = "classifier", ovx.from_sklearn(pipeline[-1])
    assert "not compiled: it is scikit-learn's" in ovx.describe(pipeline)


def test_compile_patched_transformer_falls_back_to_python(monkeypatch):
    pipeline = fit_pipeline(
        [sklearn_text.CountVectorizer(), sklearn_text.TfidfTransformer()]
    )
    original_transform = sklearn_text.TfidfTransformer.transform
    monkeypatch.setattr(
        sklearn_text.TfidfTransformer,
        "transform",
        lambda *args, **kwargs: 2 * original_transform(*args, **kwargs),
    )
    assert_same_predictions(ovx.compile(pipeline), pipeline, NEW_DOCUMENTS)


def test_predictor_later_vectorizer_mutation_is_ignored():
    pipeline = fit_pipeline(COMPILABLE_STEPS["ovx"])
    predictor, expected = ovx.compile(pipeline), pipeline.predict(NEW_DOCUMENTS)
    pipeline[0].idf_[:] = 0
    pipeline[0].vocabulary_.clear()
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(
            list(pool.map(predictor.predict, [NEW_DOCUMENTS] * 8)), [expected] * 8
        )


@pytest.mark.parametrize(
    "vectorizer", [sklearn_text.TfidfVectorizer(), text.TfidfVectorizer()]
)
def test_one_vs_rest_shared_vectorizer_is_compiled_and_tracks_mutation(vectorizer):
    model = ovx.OneVsRestClassifier(make_pipeline(vectorizer, LogisticRegression()))
    assert ovx.describe(model.fit(DOCUMENTS, y)).endswith("TfidfVectorizer is compiled")
    exported_model = ovx.to_sklearn(model)
    assert b"ovx" not in pickle.dumps(exported_model)
    assert_same_predictions(model, exported_model, NEW_DOCUMENTS)
    for estimator in (*model.estimators_, *exported_model.estimators_):
        estimator[0].idf_[:20] = 9
    assert_same_predictions(model, exported_model, NEW_DOCUMENTS)


def test_conversion_vectorizers_are_replaced_except_subclasses():
    class CustomVectorizer(sklearn_text.CountVectorizer):
        pass

    pipeline = fit_pipeline(
        [
            FeatureUnion(
                [("a", sklearn_text.TfidfVectorizer()), ("b", CustomVectorizer())]
            )
        ]
    )
    converted_pipeline = ovx.from_sklearn(pipeline)
    assert [type(step) for _, step in converted_pipeline[0].transformer_list] == [
        text.TfidfVectorizer,
        CustomVectorizer,
    ]
    assert_same_predictions(converted_pipeline, pipeline, NEW_DOCUMENTS)
    assert (
        type(ovx.to_sklearn(converted_pipeline)[0]["a"]) is sklearn_text.TfidfVectorizer
    )


def test_predictor_invalid_documents_raises_and_stays_usable():
    predictor = ovx.compile(get_shared_pipeline("sklearn"))
    expected = predictor.predict(NEW_DOCUMENTS)
    for documents, message in (
        ([*NEW_DOCUMENTS, None], "Row 300 "),
        ("text", "string"),
        ([], "0 sample"),
    ):
        with pytest.raises(ValueError, match=message):
            predictor.predict(documents)
    assert_array_equal(predictor.predict(NEW_DOCUMENTS), expected)


def test_predictor_dask_array_of_documents_matches_list():
    predictor = ovx.compile(get_shared_pipeline("sklearn"))
    lazy_result = predictor.predict_proba(
        da.from_array(np.array(NEW_DOCUMENTS, object), 100)
    )
    assert_array_equal(lazy_result.compute(), predictor.predict_proba(NEW_DOCUMENTS))


@pytest.mark.parametrize(
    "container",
    [
        list,
        pl.Series,
        lambda documents: pl.Series(documents, dtype=pl.Categorical),
        lambda documents: (document + " " * 200 for document in documents),
    ],
    ids=["list", "column", "categories", "generator"],
)
def test_predictor_many_documents_has_bounded_peak_memory(container, monkeypatch):
    """The full document-term matrix would take 30 MB."""
    monkeypatch.setattr("ovx._inputs.text._MAX_BATCH_CHARACTERS", 1 << 18)
    predictor = ovx.compile(get_shared_pipeline("union"))
    documents = container(NEW_DOCUMENTS * 200)
    predictor.predict(NEW_DOCUMENTS)
    tracemalloc.start()
    predictor.predict(documents)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 8e6


def test_predictor_long_document_frees_scratch_memory():
    predictor = ovx.compile(
        fit_pipeline([sklearn_text.CountVectorizer(analyzer="char")])
    )
    predictor.predict(NEW_DOCUMENTS)
    long_documents = ["red wine " * 600_000]
    tracemalloc.start()
    predictor.predict(long_documents)
    retained_bytes = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert retained_bytes < 1e6


@pytest.mark.parametrize(
    "base_estimator", [LogisticRegression(), DecisionTreeClassifier()]
)
def test_predictor_generator_in_batches_matches_list(base_estimator, monkeypatch):
    monkeypatch.setattr("ovx._inputs.text._MAX_BATCH_ROWS", 32)
    Y = sp.csr_array(np.random.default_rng(0).integers(2, size=(len(NEW_DOCUMENTS), 3)))
    model = make_pipeline(
        text.TfidfVectorizer(), ovx.OneVsRestClassifier(base_estimator)
    )
    predictor = ovx.compile(model.fit(NEW_DOCUMENTS, Y))
    actual = predictor.predict(iter(NEW_DOCUMENTS))
    expected = predictor.predict(NEW_DOCUMENTS)
    assert type(actual) is type(expected)
    assert_array_equal(actual.toarray(), expected.toarray())
    for predict in (partial(ovx.predict_top_k, k=2), ovx.predict_labels):
        np.testing.assert_equal(
            predict(predictor, iter(NEW_DOCUMENTS)), predict(predictor, NEW_DOCUMENTS)
        )
    with pytest.raises(ValueError, match="Row 70 has no text"):
        predictor.predict(iter([*NEW_DOCUMENTS[:70], None]))
    with pytest.raises(ValueError, match="0 sample"):
        predictor.predict(iter([]))
