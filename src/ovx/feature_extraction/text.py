"""A drop-in replacement for `sklearn.feature_extraction.text`.

ovx implements `CountVectorizer` and `TfidfVectorizer`. The other names are re-exported
from scikit-learn, so that an import statement only needs a new module path.
"""

from sklearn.feature_extraction.text import (
    ENGLISH_STOP_WORDS,
    HashingVectorizer,
    TfidfTransformer,
    strip_accents_ascii,
    strip_accents_unicode,
    strip_tags,
)

from ovx._text.vectorizers import CountVectorizer, TfidfVectorizer

__all__ = [
    "ENGLISH_STOP_WORDS",
    "CountVectorizer",
    "HashingVectorizer",
    "TfidfTransformer",
    "TfidfVectorizer",
    "strip_accents_ascii",
    "strip_accents_unicode",
    "strip_tags",
]

# Pickles refer to the classes by this public path, so private modules can be moved.
CountVectorizer.__module__ = TfidfVectorizer.__module__ = __name__
