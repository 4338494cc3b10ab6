"""Mutating a fitted vectorizer affects the next call, despite the cached table."""

import pickle

import numpy as np
import pytest

from ovx._text import vocabulary_cache
from ovx.feature_extraction import text
from tests.text.helpers import assert_same_matrix, make_corpus, make_vectorizer_pair

DOCUMENTS, _ = make_corpus()


@pytest.fixture(scope="module")
def pickled_vectorizers():
    pair = make_vectorizer_pair("TfidfVectorizer")
    return pickle.dumps([vectorizer.fit(DOCUMENTS) for vectorizer in pair])


def swap_columns(vectorizer):
    terms = vectorizer.vocabulary_
    terms["the"], terms["and"] = terms["and"], terms["the"]


def rename_term(vectorizer):
    vectorizer.vocabulary_["unseen"] = vectorizer.vocabulary_.pop("the")


def merge_columns(vectorizer):
    vectorizer.vocabulary_["the"] = vectorizer.vocabulary_["and"]


def replace_vocabulary(vectorizer):
    vectorizer.vocabulary_ = {
        term: i for i, term in enumerate(sorted(vectorizer.vocabulary_)[::-1])
    }


@pytest.mark.parametrize(
    "mutate",
    [
        swap_columns,
        rename_term,
        merge_columns,
        replace_vocabulary,
        lambda vectorizer: vectorizer.idf_.__setitem__(slice(9), 50),
        lambda vectorizer: setattr(vectorizer, "idf_", vectorizer.idf_[::-1]),
        lambda vectorizer: vectorizer.set_params(lowercase=False),
        lambda vectorizer: vectorizer.set_params(stop_words=["the"]),
        lambda vectorizer: vectorizer.set_params(binary=True, dtype=np.float32),
    ],
)
@pytest.mark.parametrize(
    "documents", [["The the and W1"], DOCUMENTS], ids=["dict", "table"]
)
def test_transform_after_mutation_matches_sklearn(
    mutate, documents, pickled_vectorizers
):
    vectorizer, reference = pickle.loads(pickled_vectorizers)
    vectorizer.transform(DOCUMENTS)
    assert vocabulary_cache._get_cache(vectorizer).table is not None
    mutate(vectorizer)
    mutate(reference)
    assert_same_matrix(vectorizer.transform(documents), reference.transform(documents))


def test_cache_small_batch_builds_no_table_and_table_is_not_pickled():
    vectorizer = text.TfidfVectorizer(ngram_range=(1, 2)).fit(DOCUMENTS)
    pickled_vectorizer = pickle.dumps(vectorizer)
    vectorizer.transform(["w1 w2"])
    assert vocabulary_cache._get_cache(vectorizer).table is None
    vectorizer.transform(DOCUMENTS * 3)
    assert pickle.dumps(vectorizer) == pickled_vectorizer
    assert b"ovx._" not in pickled_vectorizer


@pytest.mark.parametrize("column", [-1, 10**6, 2**40])
@pytest.mark.parametrize("documents", [["the"], DOCUMENTS], ids=["dict", "table"])
def test_transform_column_out_of_range_raises(column, documents):
    vectorizer = text.CountVectorizer().fit(DOCUMENTS)
    vectorizer.vocabulary_["the"] = column
    with pytest.raises(ValueError, match="column outside"):
        vectorizer.transform(documents)


def test_transform_vocabulary_and_idf_size_mismatch_raises():
    vectorizer = text.TfidfVectorizer().fit(DOCUMENTS)
    vectorizer.vocabulary_["new"] = len(vectorizer.vocabulary_)
    with pytest.raises(ValueError, match="but idf_ has"):
        vectorizer.transform(["new"])


@pytest.mark.filterwarnings("ignore:divide by zero")
def test_transform_infinite_idf_raises_only_if_used():
    vectorizer = text.TfidfVectorizer(vocabulary=["red", "unseen"], smooth_idf=False)
    assert vectorizer.fit(["red wine"]).transform(["red"]).toarray().tolist() == [
        [1, 0]
    ]
    with pytest.raises(ValueError, match=r"Row 1 .* idf_ .* infinity"):
        vectorizer.transform(["red", "red unseen"])


def test_transform_vocabulary_with_default_counts_unknown_terms():
    class VocabularyWithDefault(dict):
        def __missing__(self, term):
            return 1

    vectorizer = text.CountVectorizer().fit(["red unknown"])
    vectorizer.vocabulary_ = VocabularyWithDefault(vectorizer.vocabulary_)
    assert vectorizer.transform(["red wine list"] * 999).sum(0).tolist() == [
        [999, 1998]
    ]


def test_transform_unhashable_subclass_succeeds():
    class UnhashableVectorizer(text.CountVectorizer):
        __hash__ = None

    assert UnhashableVectorizer().fit(["red"]).transform(["red red"]).sum() == 2
