"""Custom analysis steps run in Python, with scikit-learn's results."""

from itertools import pairwise

import pytest
from sklearn.feature_extraction import text as sklearn_text

from ovx._text.analyzer_plan import build_analyzer_plan
from ovx.feature_extraction import text
from tests.text.helpers import (
    assert_matches_sklearn,
    assert_same_matrix,
    make_corpus,
)

DOCUMENTS, _ = make_corpus()


@pytest.mark.filterwarnings("ignore:The parameter 'token_pattern' will not be used")
@pytest.mark.parametrize(
    ("options", "python_step"),
    [
        ({"tokenizer": list, "ngram_range": (1, 2), "stop_words": ["w"]}, "tokenizer"),
        ({"tokenizer": lambda document: iter(document.split(" "))}, "tokenizer"),
        (
            {"tokenizer": lambda document: [len(word) for word in document.split()]},
            "tokenizer",
        ),
        ({"token_pattern": r"w(\d)", "ngram_range": (2, 2)}, "token_pattern"),
        ({"preprocessor": str.swapcase, "analyzer": "char_wb"}, "preprocessor"),
        ({"strip_accents": str.title}, "strip_accents"),
        ({"analyzer": pairwise, "max_features": 9}, "analyzer"),
        ({"ngram_range": (0, 2)}, "ngram_range"),
    ],
)
def test_analyzer_plan_custom_step_runs_in_python(options, python_step):
    vectorizer = assert_matches_sklearn(
        "TfidfVectorizer", DOCUMENTS, make_corpus(seed=1)[0], **options
    )
    assert build_analyzer_plan(vectorizer).python_step == python_step


@pytest.mark.parametrize("hook", ["build_analyzer", "build_tokenizer"])
def test_analyzer_plan_overridden_hook_is_called(hook):
    matrices = []
    for base_class in (text.TfidfVectorizer, sklearn_text.TfidfVectorizer):
        subclass = type(
            "Stemming",
            (base_class,),
            {hook: lambda _: lambda document: [word[:2] for word in document.split()]},
        )
        matrices.append(subclass().fit(DOCUMENTS).transform(DOCUMENTS))
    assert_same_matrix(*matrices)
