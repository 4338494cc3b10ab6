"""Unicode normalization of labels when `sep` is set."""

import pickle
import re
import unicodedata
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from ovx import MultiLabelBinarizer
from tests.labels.containers import STRING_CONTAINERS

pytestmark = pytest.mark.filterwarnings("error")
NFC, NFD = "caf\xe9", "cafe\u0301"
LABEL_WITH_SEP = f"{NFC}, wine bar"
VARIANTS_WITH_SEP = [
    f"{NFD}, wine bar",
    f"{NFC}, wine\xa0bar",
    f"\ufeff{NFC}, wine bar",
]


def denormalize(text, rng):
    """Return a string that renders like `text` but may use different code points."""
    text = unicodedata.normalize(rng.choice(["NFC", "NFD"]), text)
    text = re.sub(" ", lambda _: rng.choice([" ", "\xa0", "\u202f", "\u3000"]), text)
    for index in rng.integers(len(text) + 1, size=rng.integers(3)):
        text = text[:index] + rng.choice(["\u200b", "\ufeff", "\u200e"]) + text[index:]
    return text


@cache
def make_string_variants(sep):
    rng = np.random.default_rng(0)
    labels = [NFC, "film noir", "war", "\ud55c\uad6d", "a\u200db"]
    normalized_strings = [
        sep.join(rng.choice(labels, rng.integers(4))) for _ in range(200)
    ]
    return normalized_strings, [denormalize(text, rng) for text in normalized_strings]


@pytest.mark.parametrize("container", STRING_CONTAINERS)
@pytest.mark.parametrize("sep", ["|", ", ", " "])
def test_normalization_visually_identical_strings_give_same_labels(container, sep):
    normalized_strings, variants = make_string_variants(sep)
    variants = container(variants)
    expected, binarizer = MultiLabelBinarizer(sep=sep), MultiLabelBinarizer(sep=sep)
    Y = expected.fit_transform(normalized_strings)
    assert "a\u200db" in expected.classes_
    assert_array_equal(binarizer.fit_transform(variants), Y)
    assert_array_equal(binarizer.classes_, expected.classes_)
    assert_array_equal(expected.partial_fit(variants).transform(variants), Y)
    assert_array_equal(
        MultiLabelBinarizer(sep=sep).fit(variants).transform(normalized_strings), Y
    )


def test_normalization_without_sep_is_skipped():
    assert MultiLabelBinarizer().fit([[NFC, NFD]]).classes_.tolist() == [NFD, NFC]


@pytest.mark.parametrize(
    ("classes", "rows"),
    [
        ([1, 2, 10], ["1,2", 10]),
        ([1.0, 2.0, 10.0], ["1,2.0", 10.0]),
        ([NFD, " b", "c\xa0d"], [f"{NFC},b", "c d"]),
        (["1", "2", 1], ["1,2", [1]]),
    ],
)
def test_normalization_explicit_classes_match_their_string_forms(classes, rows):
    binarizer = MultiLabelBinarizer(classes=classes, sep=",")
    assert binarizer.fit_transform(rows).tolist() == [[1, 1, 0], [0, 0, 1]]
    assert binarizer.classes_.tolist() == classes


def test_normalization_duplicate_explicit_classes_raises():
    with pytest.raises(ValueError, match="after Unicode normalization"):
        MultiLabelBinarizer(classes=[NFC, NFD], sep=",").fit([])


def pickle_in_format_1(monkeypatch, fitted_classes, classes):
    binarizer = MultiLabelBinarizer(sep="|", classes=classes)
    binarizer.classes_, binarizer._cached_dict = np.array(fitted_classes, object), None
    with monkeypatch.context() as patch:
        patch.setattr("ovx._utils.versioned_state.FORMAT_VERSION", 1)
        return pickle.dumps(binarizer)


@pytest.mark.parametrize("has_explicit_classes", [False, True])
def test_normalization_format_1_pickle_is_skipped_until_refit(
    has_explicit_classes, monkeypatch
):
    classes = ["a\xa0b", NFD, NFC, "\u200b"]
    pickled_binarizer = pickle_in_format_1(
        monkeypatch, classes, classes if has_explicit_classes else None
    )
    loaded_binarizer = pickle.loads(pickled_binarizer)
    for binarizer in (loaded_binarizer, pickle.loads(pickle.dumps(loaded_binarizer))):
        assert binarizer.partial_fit(classes).classes_.tolist() == classes
        assert_array_equal(binarizer.transform(classes), np.eye(4))
        with pytest.warns(UserWarning, match="unknown.*'a b'"):
            assert not binarizer.transform(["a b"]).any()
    refitted_binarizer = loaded_binarizer.set_params(classes=None).fit(classes)
    assert refitted_binarizer.classes_.tolist() == ["a b", NFC]
    assert refitted_binarizer.transform([NFD]).tolist() == [[0, 1]]


@pytest.mark.parametrize("variant", VARIANTS_WITH_SEP)
def test_normalization_list_item_containing_sep_is_not_split(variant):
    binarizer = MultiLabelBinarizer(sep=",")
    Y = binarizer.fit_transform([[variant], [LABEL_WITH_SEP], "a,b"])
    assert Y.tolist() == [[0, 0, 1], [0, 0, 1], [1, 1, 0]]
    assert binarizer.classes_.tolist() == ["a", "b", LABEL_WITH_SEP]


@pytest.mark.parametrize("variant", VARIANTS_WITH_SEP)
def test_normalization_list_item_containing_sep_matches_explicit_class(variant):
    binarizer = MultiLabelBinarizer(sep=",", classes=["a", variant])
    assert binarizer.fit_transform([[variant]]).tolist() == [[0, 1]]
