"""Subclasses of scikit-learn's vectorizers that count terms in the text kernel."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import numpy as np
from sklearn.feature_extraction import text
from sklearn.utils.validation import check_is_fitted

from ovx._kernels import text as text_kernels
from ovx._text.analyzer_plan import is_binary
from ovx._text.vocabulary_cache import count_fixed_vocabulary
from ovx._text.vocabulary_fit import fit_vocabulary
from ovx._utils.versioned_state import VersionedStateMixin

_NORM_ORDERS = {None: 0, "l1": 1, "l2": 2}


@contextmanager
def _restore_on_error(vectorizer: object) -> Iterator[None]:
    """Restore the attributes of `vectorizer` if the block raises."""
    previous_state = dict(vars(vectorizer))
    try:
        yield
    except BaseException:
        vectorizer.__dict__ = previous_state
        raise


class CountVectorizer(VersionedStateMixin, text.CountVectorizer):
    r"""Count the terms of each document, using multiple threads.

    It has the same parameters, attributes and results as scikit-learn's
    `CountVectorizer`. Documents may be in a list, a NumPy array, a pandas, polars or
    Arrow column, or any other iterable. A custom callable or `token_pattern` runs in
    Python, and the later steps still run in the compiled kernel.

    Parameters
    ----------
    input : {"content", "filename", "file"}, default="content"
        The type of each item of `raw_documents`: `str` or `bytes`, a file path, or an
        object with a `read` method.
    encoding : str, default="utf-8"
        The codec for documents that are bytes or files.
    decode_error : {"strict", "ignore", "replace"}, default="strict"
        The `errors` argument of `bytes.decode`, which handles invalid bytes.
    strip_accents : {"ascii", "unicode"} or callable, default=None
        How to remove accents after NFKD decomposition: "ascii" drops every non-ASCII
        character, and "unicode" only combining marks. A callable maps a string to a
        string, and runs in Python. None leaves accents unchanged.
    lowercase : bool, default=True
        Whether to lowercase each document before tokenization.
    preprocessor : callable, default=None
        A function from a decoded document to a string. It replaces `lowercase` and
        `strip_accents`, and runs in Python.
    tokenizer : callable, default=None
        A function from a preprocessed document to its tokens, for `analyzer="word"`.
        It replaces `token_pattern`, and runs in Python.
    stop_words : "english" or list of str, default=None
        Tokens to remove before n-grams are formed, for `analyzer="word"`. "english"
        selects `ENGLISH_STOP_WORDS`.
    token_pattern : str or None, default=r"(?u)\b\w\w+\b"
        The regular expression of a token, for `analyzer="word"`. If it has a capturing
        group, that group is the token. The kernel implements the default and the
        variants that also match one character, such as r"\w+"; others run in Python.
    ngram_range : tuple of (int, int), default=(1, 1)
        The minimum and maximum n-gram length, both inclusive.
    analyzer : {"word", "char", "char_wb"} or callable, default="word"
        The unit of an n-gram: tokens, characters, or characters within one
        space-padded word. A callable maps a decoded document to its terms. It
        replaces all preprocessing and tokenization, and runs in Python.
    max_df : int or float, default=1.0
        The maximum document frequency of a retained term. An int is a number of
        documents, and a float a fraction of them. Ignored if `vocabulary` is set.
    min_df : int or float, default=1
        The minimum document frequency of a retained term. An int is a number of
        documents, and a float a fraction of them. Ignored if `vocabulary` is set.
    max_features : int, default=None
        The maximum number of terms, selected by highest total count after applying
        `min_df` and `max_df`. None keeps all. Ignored if `vocabulary` is set.
    vocabulary : mapping or iterable, default=None
        A fixed vocabulary: a mapping from term to column index, or the terms in column
        order. None learns it from the documents.
    binary : bool, default=False
        Whether to replace each nonzero count by 1.
    dtype : data-type, default=np.int64
        The dtype of the output. A count that overflows it raises ValueError.

    Attributes
    ----------
    vocabulary_ : dict
        The column index of each term.
    fixed_vocabulary_ : bool
        Whether `vocabulary_` came from the `vocabulary` parameter.

    Examples
    --------
    >>> from ovx.feature_extraction.text import CountVectorizer
    >>> CountVectorizer().fit_transform(["to be or not to be"]).toarray().tolist()
    [[2, 1, 1, 2]]
    """

    def fit_transform(self, raw_documents: Any, y: object = None) -> Any:
        """Learn the vocabulary and count its terms, in one pass over the documents.

        Parameters
        ----------
        raw_documents : iterable of length n_samples
            The documents, as specified by `input`.
        y : object, default=None
            Ignored. A `Pipeline` passes its target here.

        Returns
        -------
        X : sparse matrix of shape (n_samples, n_features)
            The count of each term in each document, in CSR format.
        """
        with _restore_on_error(self):
            return super().fit_transform(raw_documents, y)

    # scikit-learn's public methods validate the parameters, then call these hooks.

    def _count_vocab(self, raw_documents: Any, fixed_vocab: bool) -> tuple[Any, Any]:
        if not fixed_vocab:
            return fit_vocabulary(self, raw_documents)
        weighting = text_kernels.TfidfWeighting(binary=bool(self.binary))
        X = count_fixed_vocabulary(self, raw_documents, weighting, self.dtype)
        return self.vocabulary_, X

    def _sort_features(self, X: Any, *_: Any) -> Any:
        return X  # `fit_vocabulary` has sorted the features.

    def _limit_features(self, X: Any, *_: Any, **__: Any) -> Any:
        return X  # `fit_vocabulary` has applied the frequency limits.


class _CountMethodsMixin:
    """The class that follows `TfidfVectorizer` in its method resolution order.

    In scikit-learn that class is `CountVectorizer`, so BM25 implementations and similar
    code call `super(TfidfVectorizer, vectorizer).transform(documents)` to get counts.
    """

    def fit_transform(self: Any, raw_documents: Any, y: object = None) -> Any:
        parent: Any = super(text.TfidfVectorizer, self)
        return parent.fit_transform(raw_documents, y)

    def transform(self: Any, raw_documents: Any) -> Any:
        parent: Any = super(text.TfidfVectorizer, self)
        return parent.transform(raw_documents)


class TfidfVectorizer(_CountMethodsMixin, text.TfidfVectorizer, CountVectorizer):
    r"""Compute the TF-IDF weights of each document's terms, using multiple threads.

    It has the same parameters and attributes as scikit-learn's `TfidfVectorizer`, and
    the same results up to rounding. Documents may be in a list, a NumPy array, a
    pandas, polars or Arrow column, or any other iterable. A custom callable or
    `token_pattern` runs in Python, and the later steps still run in the compiled
    kernel.

    Parameters
    ----------
    input : {"content", "filename", "file"}, default="content"
        The type of each item of `raw_documents`: `str` or `bytes`, a file path, or an
        object with a `read` method.
    encoding : str, default="utf-8"
        The codec for documents that are bytes or files.
    decode_error : {"strict", "ignore", "replace"}, default="strict"
        The `errors` argument of `bytes.decode`, which handles invalid bytes.
    strip_accents : {"ascii", "unicode"} or callable, default=None
        How to remove accents after NFKD decomposition: "ascii" drops every non-ASCII
        character, and "unicode" only combining marks. A callable maps a string to a
        string, and runs in Python. None leaves accents unchanged.
    lowercase : bool, default=True
        Whether to lowercase each document before tokenization.
    preprocessor : callable, default=None
        A function from a decoded document to a string. It replaces `lowercase` and
        `strip_accents`, and runs in Python.
    tokenizer : callable, default=None
        A function from a preprocessed document to its tokens, for `analyzer="word"`.
        It replaces `token_pattern`, and runs in Python.
    analyzer : {"word", "char", "char_wb"} or callable, default="word"
        The unit of an n-gram: tokens, characters, or characters within one
        space-padded word. A callable maps a decoded document to its terms. It
        replaces all preprocessing and tokenization, and runs in Python.
    stop_words : "english" or list of str, default=None
        Tokens to remove before n-grams are formed, for `analyzer="word"`. "english"
        selects `ENGLISH_STOP_WORDS`.
    token_pattern : str or None, default=r"(?u)\b\w\w+\b"
        The regular expression of a token, for `analyzer="word"`. If it has a capturing
        group, that group is the token. The kernel implements the default and the
        variants that also match one character, such as r"\w+"; others run in Python.
    ngram_range : tuple of (int, int), default=(1, 1)
        The minimum and maximum n-gram length, both inclusive.
    max_df : int or float, default=1.0
        The maximum document frequency of a retained term. An int is a number of
        documents, and a float a fraction of them. Ignored if `vocabulary` is set.
    min_df : int or float, default=1
        The minimum document frequency of a retained term. An int is a number of
        documents, and a float a fraction of them. Ignored if `vocabulary` is set.
    max_features : int, default=None
        The maximum number of terms, selected by highest total count after applying
        `min_df` and `max_df`. None keeps all. Ignored if `vocabulary` is set.
    vocabulary : mapping or iterable, default=None
        A fixed vocabulary: a mapping from term to column index, or the terms in column
        order. None learns it from the documents.
    binary : bool, default=False
        Whether to replace each nonzero count by 1.
    dtype : data-type, default=np.float64
        The dtype of the output: float32 for `np.float32`, and otherwise float64.
    norm : {"l1", "l2"} or None, default="l2"
        The norm used to normalize each output row. None disables normalization.
    use_idf : bool, default=True
        Whether to multiply each count by its term's inverse document frequency,
        `log(n_samples / df) + 1`, where `df` documents contain the term.
    smooth_idf : bool, default=True
        Whether to add 1 to both `n_samples` and `df` in that formula, which keeps it
        finite for a term that occurs in no document.
    sublinear_tf : bool, default=False
        Whether to replace each nonzero count by `1 + log(count)`.

    Attributes
    ----------
    vocabulary_ : dict
        The column index of each term.
    fixed_vocabulary_ : bool
        Whether `vocabulary_` came from the `vocabulary` parameter.
    idf_ : ndarray of shape (n_features,)
        The inverse document frequency of each term. Defined only if `use_idf` is True.

    Examples
    --------
    >>> from ovx.feature_extraction.text import TfidfVectorizer
    >>> vectorizer = TfidfVectorizer().fit(["red wine", "white wine"])
    >>> vectorizer.transform(["Red, red wine"]).toarray().round(2).tolist()
    [[0.94, 0.0, 0.34]]
    """

    def fit(self, raw_documents: Any, y: object = None) -> Self:
        """Learn the vocabulary and the inverse document frequency of each term.

        Parameters
        ----------
        raw_documents : iterable of length n_samples
            The documents, as specified by `input`.
        y : object, default=None
            Ignored. A `Pipeline` passes its target here.

        Returns
        -------
        self : TfidfVectorizer
            The fitted vectorizer.
        """
        with _restore_on_error(self):
            return super().fit(raw_documents, y)

    def fit_transform(self, raw_documents: Any, y: object = None) -> Any:
        """Fit the vectorizer and compute the weights, reading each document once.

        Parameters
        ----------
        raw_documents : iterable of length n_samples
            The documents, as specified by `input`.
        y : object, default=None
            Ignored. A `Pipeline` passes its target here.

        Returns
        -------
        X : sparse matrix of shape (n_samples, n_features)
            The TF-IDF weight of each term in each document, in CSR format.
        """
        with _restore_on_error(self):
            return super(_CountMethodsMixin, self).fit_transform(raw_documents, y)

    def transform(self, raw_documents: Any) -> Any:
        """Count and weight the terms of the fitted vocabulary, in one pass.

        Parameters
        ----------
        raw_documents : iterable of length n_samples
            The documents, as specified by `input`.

        Returns
        -------
        X : sparse matrix of shape (n_samples, n_features)
            The TF-IDF weight of each term in each document, in CSR format.
        """
        if "_tfidf" not in vars(self) or "vocabulary_" not in vars(self):
            check_is_fitted(self, msg="The TF-IDF vectorizer is not fitted")
        self._check_vocabulary()
        parameters = get_tfidf_parameters(self._tfidf)
        weighting = text_kernels.TfidfWeighting(is_binary(self), *parameters)
        dtype = get_tfidf_dtype(self.dtype)
        X = count_fixed_vocabulary(self, raw_documents, weighting, dtype)
        if not X.shape[0]:
            raise ValueError("Found 0 sample(s) while a minimum of 1 is required.")
        return X


def get_tfidf_dtype(count_dtype: Any) -> np.dtype:
    return np.dtype(np.float32 if np.dtype(count_dtype) == np.float32 else np.float64)


def get_tfidf_parameters(transformer: Any) -> tuple[bool, np.ndarray | None, int]:
    """Return `sublinear_tf`, `idf_` and the norm order of a `TfidfTransformer`."""
    idf = getattr(transformer, "idf_", None)
    idf = None if idf is None else np.ascontiguousarray(idf, np.float64)
    return bool(transformer.sublinear_tf), idf, _NORM_ORDERS[transformer.norm]
