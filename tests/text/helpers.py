"""Generated documents, and comparisons with scikit-learn's vectorizers."""

from functools import cache

import numpy as np
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.feature_extraction import text as sklearn_text

from ovx.feature_extraction import text as ovx_text

VECTORIZER_NAMES = ["CountVectorizer", "TfidfVectorizer"]
# Sigmas, case-ignorable characters, dotted I, ligatures, combining marks, whitespace,
# surrogates and emoji.
EDGE_CASE_CHARACTERS = (
    "aAbB1_ \t\n\x1c\x85\xa0\u2003\u3000'.:\xad\u200d"
    "\u03a3\u03a3\u03c3\u0391\u0345\u02b0"
    "\u0130I\u0131\xdf\u1e9e\ufb01\ufdfa\xe9e\u0301\u0327\xb4\xb2\xbd\u212a\u4e2d\ud55c"
    "\u093f\ud800\udc00\U0001f600\U0001d400\U00010400\x00"
)


def make_vectorizer_pair(class_name, **options):
    """Return the ovx and scikit-learn vectorizers `class_name(**options)`."""
    return [
        getattr(module, class_name)(**options) for module in (ovx_text, sklearn_text)
    ]


def make_edge_case_documents(rng, n_documents=40, max_length=40):
    characters = EDGE_CASE_CHARACTERS
    return [
        "".join(characters[i] for i in rng.integers(len(characters), size=length))
        for length in rng.integers(max_length, size=n_documents)
    ]


@cache
def make_corpus(n_documents=300, seed=0):
    """Return cached Zipf-distributed documents and topics; do not mutate either."""
    rng = np.random.default_rng(seed)
    topics = np.arange(n_documents) % 4
    words = ["the", "Caf\xe9", "A", "and", "x" * 30, *(f"W{i}" for i in range(400))]
    documents = [
        " ".join(
            words[(i + 7 * topic * (i > 5)) % 405] for i in rng.zipf(1.4, length) - 1
        )
        for topic, length in zip(
            topics, rng.integers(40, size=n_documents), strict=True
        )
    ]
    return documents, topics


def assert_same_matrix(actual, expected):
    assert type(actual) is type(expected)
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    expected = expected.sorted_indices()
    assert_array_equal(actual.indptr, expected.indptr, strict=True)
    assert_array_equal(actual.indices, expected.indices, strict=True)
    rtol = 1e-5 if actual.dtype == np.float32 else 1e-12
    assert_allclose(1.0 * actual.data, 1.0 * expected.data, rtol=rtol)


def assert_matches_sklearn(class_name, documents, new_documents=None, **options):
    """Compare `fit_transform` and `transform`, and return ovx's fitted vectorizer."""
    vectorizer, reference = make_vectorizer_pair(class_name, **options)
    expected = reference.fit_transform(documents)
    assert_same_matrix(vectorizer.fit_transform(documents), expected)
    assert vectorizer.vocabulary_ == reference.vocabulary_
    new_documents = new_documents or documents
    expected = reference.transform(new_documents)
    # Small batches use the `vocabulary_` dict; large batches use the kernel's table.
    assert_same_matrix(vectorizer.transform(new_documents[:1]), expected[:1])
    repeated_rows = np.tile(np.arange(len(new_documents)), 3)
    assert_same_matrix(vectorizer.transform(new_documents * 3), expected[repeated_rows])
    return vectorizer
