"""Baselines for a fitted word vectorizer: a polars query, and ONNX Runtime."""

from importlib.util import find_spec

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import normalize

from benchmarks.baselines.runtimes import create_onnx_session
from benchmarks.workloads import stack_weights

# Unlike in Python, \w also matches combining marks in these regex engines.
WORD_PATTERN = r"[\p{L}\p{N}_]{2,}"


def _build_polars_transform(vectorizer, texts):
    import polars as pl

    vocabulary = pl.DataFrame(
        {
            "term": list(vectorizer.vocabulary_),
            "column": list(map(int, vectorizer.vocabulary_.values())),
        }
    ).lazy()
    frame = pl.DataFrame({"text": texts}).with_row_index("row").lazy()
    words = pl.col("text").str.to_lowercase().str.extract_all(WORD_PATTERN)
    terms = frame.select("row", term=words).explode("term")
    if vectorizer.ngram_range == (1, 2):
        bigrams = terms.select(
            "row",
            term=pl.col("term") + " " + pl.col("term").shift(-1),
            is_same_row=pl.col("row") == pl.col("row").shift(-1),
        )
        terms = pl.concat([terms, bigrams.filter("is_same_row").drop("is_same_row")])
    query = terms.join(vocabulary, on="term").select("row", "column")

    def run_baseline():
        rows, columns = (column.to_numpy() for column in query.collect())
        shape = len(texts), len(vectorizer.idf_)
        X = sp.csr_matrix((vectorizer.idf_[columns], (rows, columns)), shape)
        return normalize(X, copy=False)

    return run_baseline


def _build_onnx_transform(vectorizer, texts):
    from skl2onnx import to_onnx
    from skl2onnx.common.data_types import StringTensorType

    onnx_model = to_onnx(
        vectorizer,
        initial_types=[("X", StringTensorType([None]))],
        options={"locale": "C.UTF-8", "tokenexp": WORD_PATTERN},
    )
    run, texts = create_onnx_session(onnx_model).run, np.array(texts, object)
    chunks = np.array_split(texts, len(texts) // 256 + 1)
    return lambda: sp.vstack(
        [sp.csr_matrix(run(None, {"X": chunk})[0]) for chunk in chunks]
    )


def build_transform_baselines(vectorizer, texts):
    """Return the baselines for `vectorizer.transform(texts)`."""
    if vectorizer.analyzer != "word" or not find_spec("polars"):
        return {}
    baselines = {"polars": _build_polars_transform(vectorizer, texts)}
    # ONNX Runtime returns dense rows, which take megabytes each with bigrams.
    if vectorizer.ngram_range == (1, 1) and find_spec("skl2onnx"):
        baselines["ONNX Runtime"] = _build_onnx_transform(vectorizer, texts)
    return baselines


def build_pipeline_baselines(pipeline, texts):
    """Return each transform baseline, followed by one product with stacked weights."""
    weights, intercepts = stack_weights(pipeline[-1].estimators_)
    weights = np.ascontiguousarray(weights.T)

    def build_call(transform):
        return lambda: (transform() @ weights + intercepts > 0).astype(np.int64)

    transforms = build_transform_baselines(pipeline[0], texts)
    return {name: build_call(transform) for name, transform in transforms.items()}
