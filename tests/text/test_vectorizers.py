"""The vectorizers give scikit-learn's terms, counts and weights."""

import sys

import numpy as np
import pytest

from ovx._text.analyzer_plan import build_analyzer_plan
from ovx.feature_extraction import text
from tests.text.helpers import (
    VECTORIZER_NAMES,
    assert_matches_sklearn,
    assert_same_matrix,
    make_corpus,
    make_edge_case_documents,
    make_vectorizer_pair,
)

DOCUMENTS, _ = make_corpus()


@pytest.mark.parametrize("analyzer", ["word", "char", "char_wb"])
@pytest.mark.parametrize("strip_accents", [None, "ascii", "unicode"])
@pytest.mark.parametrize("lowercase", [False, True])
@pytest.mark.parametrize("ngram_range", [(1, 1), (1, 3), (2, 2), (4, 9)])
def test_count_vectorizer_edge_case_characters_matches_sklearn(
    analyzer, strip_accents, lowercase, ngram_range
):
    rng = np.random.default_rng(ngram_range)
    vectorizer = assert_matches_sklearn(
        "CountVectorizer",
        make_edge_case_documents(rng, 200),
        make_edge_case_documents(rng),
        analyzer=analyzer,
        strip_accents=strip_accents,
        lowercase=lowercase,
        ngram_range=ngram_range,
    )
    assert build_analyzer_plan(vectorizer).prepare is None


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"analyzer": "char_wb", "strip_accents": "unicode"},
        {"strip_accents": "ascii"},
    ],
    ids=repr,
)
def test_count_vectorizer_all_code_points_matches_sklearn(options):
    """The documents mix sigmas with all assigned and some unassigned code points."""
    rng = np.random.default_rng(0)
    code_points = np.r_[:0x20100, 0x2F800:0x2FA20, 0xE0000:0xE0200, sys.maxunicode]
    code_points = np.r_[code_points, rng.integers(sys.maxunicode, size=200)]
    code_points = rng.permutation(
        np.r_[code_points, np.full(20_000, 0x3A3), np.full(20_000, 65)]
    )
    documents = [
        "".join(map(chr, chunk)) for chunk in np.array_split(code_points, 2000)
    ]
    vectorizer, reference = make_vectorizer_pair("CountVectorizer", **options)
    assert_same_matrix(
        vectorizer.fit_transform(documents), reference.fit_transform(documents)
    )
    assert vectorizer.vocabulary_ == reference.vocabulary_


@pytest.mark.parametrize("class_name", VECTORIZER_NAMES)
@pytest.mark.parametrize(
    "options",
    [
        {"stop_words": "english", "ngram_range": (1, 2)},
        {"stop_words": ["w1", "caf\xe9"], "ngram_range": (2, 3)},
        {"min_df": 3, "max_df": 0.2},
        {"min_df": 0.01, "max_df": 30, "max_features": 40},
        {"max_features": 111, "ngram_range": (1, 2)},
        {"max_features": 111, "binary": True, "dtype": np.float32},
        {"vocabulary": ["w2", "the", "absent", "w1 w2"], "ngram_range": (1, 2)},
        {"vocabulary": {"the": 1, "w3": 0}, "stop_words": "english"},
        {"token_pattern": r"(?u)\b\w+\b"},
        {"ngram_range": (1, 10**9), "max_features": 500},
    ],
    ids=repr,
)
def test_vectorizer_vocabulary_parameters_matches_sklearn(
    class_name, options, force_threads
):
    force_threads(3)
    assert_matches_sklearn(class_name, DOCUMENTS, make_corpus(seed=1)[0], **options)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int32, np.float32, float])
def test_count_vectorizer_any_dtype_matches_sklearn(dtype):
    assert_matches_sklearn("CountVectorizer", DOCUMENTS, dtype=dtype, max_features=77)


def test_count_vectorizer_count_overflow_raises():
    with pytest.raises(ValueError, match=r"256 times .* overflows dtype=uint8"):
        text.CountVectorizer(dtype=np.uint8).fit_transform(["ab " * 256])


@pytest.mark.parametrize("norm", [None, "l1", "l2"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("flag", ["use_idf", "smooth_idf", "sublinear_tf", "binary"])
@pytest.mark.parametrize("value", [False, True])
def test_tfidf_vectorizer_weighting_parameters_matches_sklearn(
    norm, dtype, flag, value
):
    documents = [*DOCUMENTS[:50], "w1 " * 100]
    assert_matches_sklearn(
        "TfidfVectorizer", documents, norm=norm, dtype=dtype, **{flag: value}
    )


def test_tfidf_vectorizer_long_document_matches_sklearn():
    document = (
        " ".join(DOCUMENTS + make_edge_case_documents(np.random.default_rng(0))) * 20
    )
    assert_matches_sklearn(
        "TfidfVectorizer", [document, ""], ["w1"], ngram_range=(1, 2)
    )


def test_count_vectorizer_terms_colliding_in_additive_hash_stay_distinct():
    """The terms share a prefix and a suffix, and have equal sums of 8-byte blocks."""
    blocks = ["a" * 8 + "c" * 8, "b" * 16]
    words = [
        "z" * 16 + "".join(blocks[i >> b & 1] for b in range(12)) + "z" * 16
        for i in range(4096)
    ]
    assert text.CountVectorizer().fit_transform(words).shape == (4096, 4096)


def test_count_vectorizer_unsorted_terms_returns_column_order():
    vectorizer = text.CountVectorizer()
    assert vectorizer.fit_transform(["cc aa bb"]).indices.tolist() == [0, 1, 2]
    assert list(vectorizer.vocabulary_) == ["aa", "bb", "cc"]
