"""Text vectorization, and prediction from raw text."""

from functools import cache, partial
from importlib import import_module
from itertools import product

import numpy as np
from sklearn.feature_extraction import text as sklearn_text
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import ovx
from benchmarks.baselines.text import (
    build_pipeline_baselines,
    build_transform_baselines,
)
from benchmarks.comparison import has_same_labels
from benchmarks.harness import Case
from benchmarks.workloads import generate_texts
from ovx.feature_extraction import text as ovx_text

VECTORIZER_OPTIONS = {
    "words": {},
    "word 1- and 2-grams": {"ngram_range": (1, 2)},
    "character 2- to 4-grams": {"analyzer": "char", "ngram_range": (2, 4)},
}
MAX_LABELS = 30  # only the most frequent labels are kept


def _has_close_rows(actual, expected):
    max_errors = abs(actual - expected).max(axis=1).toarray()
    # Other regex engines tokenize a few rare characters differently.
    return np.mean(max_errors > 1e-5) < 1e-3


def _load_corpora(datasets):
    """Return `(texts, Y, n_train)` by corpus name, where Y is an indicator matrix."""
    corpora = {}
    for name, (texts, labels, n_train) in datasets.corpora.items():
        Y = ovx.MultiLabelBinarizer().fit_transform(labels)
        corpora[name] = texts, Y[:, np.argsort(-Y.sum(axis=0))[:MAX_LABELS]], n_train
    texts, y = generate_texts()
    return corpora or {"generated": (texts, np.eye(20, dtype=int)[y], 3000)}


def _fit_pipelines(texts, Y, options):
    """Return an ovx pipeline, its scikit-learn copy and its Predictor."""
    tagger = ovx.OneVsRestClassifier(LogisticRegression(C=10), fit_method="joint")
    pipeline = make_pipeline(ovx_text.TfidfVectorizer(**options), tagger).fit(texts, Y)
    return pipeline, ovx.to_sklearn(pipeline), ovx.compile(pipeline)


def _make_short_text_case(group, name, sklearn_pipeline, predictor, text):
    X = [text]
    vectorize = partial(sklearn_pipeline[0].transform, X)
    expected = sklearn_pipeline.predict(X)
    return Case(
        group,
        name,
        partial(predictor.predict, X),
        {"scikit-learn's vectorizer alone": vectorize},
        comparator=lambda actual, _: has_same_labels(actual, expected),
    )


def iter_cases(datasets, is_selected):
    for (corpus, (texts, Y, n_train)), (variant, options) in product(
        _load_corpora(datasets).items(), VECTORIZER_OPTIONS.items()
    ):
        name = f"{corpus}, {variant}"
        get_pipelines = cache(
            partial(_fit_pipelines, texts[:n_train], Y[:n_train], options)
        )
        if is_selected(group := "text: fit_transform", name):
            ovx_call, sklearn_call = (
                partial(module.TfidfVectorizer(**options).fit_transform, texts)
                for module in (ovx_text, sklearn_text)
            )
            baselines = {"scikit-learn": sklearn_call}
            yield Case(group, name, ovx_call, baselines, comparator=_has_close_rows)
        if is_selected(group := "text: transform", name):
            ovx_pipeline, sklearn_pipeline, _ = get_pipelines()
            baselines = {"scikit-learn": partial(sklearn_pipeline[0].transform, texts)}
            baselines |= build_transform_baselines(sklearn_pipeline[0], texts)
            ovx_call = partial(ovx_pipeline[0].transform, texts)
            yield Case(group, name, ovx_call, baselines, comparator=_has_close_rows)
        for container in ("list", "column"):
            group = f"text: compiled pipeline, from a {container}"
            if is_selected(group, name):
                _, sklearn_pipeline, predictor = get_pipelines()
                is_list = container == "list"
                X = texts if is_list else import_module("pandas").Series(texts)
                baselines = {"scikit-learn": partial(sklearn_pipeline.predict, X)}
                baselines |= build_pipeline_baselines(sklearn_pipeline, texts)
                ovx_call = partial(predictor.predict, X)
                yield Case(group, name, ovx_call, baselines, comparator=has_same_labels)
        if is_selected(group := "text: one short text", name):
            _, sklearn_pipeline, predictor = get_pipelines()
            yield _make_short_text_case(
                group, name, sklearn_pipeline, predictor, texts[-1][:100]
            )
