"""MultiLabelBinarizer on collections of labels."""

import pytest
import scipy.sparse as sp

from ovx import MultiLabelBinarizer


def test_fit_transform_integer_rows_returns_indicator():
    rows = [[2, 3, 4], [2], [0, 1, 3], [0, 1, 2, 3, 4], [0, 1, 2]]
    expected = [[int(label in row) for label in range(5)] for row in rows]
    assert MultiLabelBinarizer().fit_transform(rows).tolist() == expected


def test_transform_many_unknown_labels_truncates_warning():
    binarizer = MultiLabelBinarizer(dtype=bool).fit([[0]])
    with pytest.warns(
        UserWarning, match=r"unknown class\(es\) \[1, .{,60} 4989 more will"
    ):
        assert binarizer.transform([range(5000)]).dtype == bool


def test_partial_fit_new_labels_appends_columns():
    binarizer = (
        MultiLabelBinarizer().partial_fit([["m", "c"]]).partial_fit([["z", "a", "c"]])
    )
    assert binarizer.classes_.tolist() == ["c", "m", "a", "z"]
    assert binarizer.transform([["a"]]).tolist() == [[0, 0, 1, 0]]


def test_inverse_transform_stored_zeros_are_ignored_and_preserved():
    Y = sp.csr_matrix(([1, 0, 1], [2, 1, 0], [0, 3]))
    assert MultiLabelBinarizer().fit(["a", "b", "c"]).inverse_transform(Y) == [
        ("a", "c")
    ]
    assert (Y.data.tolist(), Y.indices.tolist()) == ([1, 0, 1], [2, 1, 0])


@pytest.mark.parametrize("mutation", ["in-place", "replaced"])
@pytest.mark.parametrize(("first_label", "second_label"), [("a", "b"), (1, 2)])
def test_transform_after_mutating_classes_uses_new_order(
    mutation, first_label, second_label
):
    binarizer = MultiLabelBinarizer().fit([[first_label, second_label]])
    assert binarizer.transform([[first_label]]).tolist() == [[1, 0]]
    if mutation == "in-place":
        binarizer.classes_[:] = second_label, first_label
    else:
        binarizer.classes_ = binarizer.classes_[::-1].copy()
    assert binarizer.transform([[first_label]]).tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("rows", "message"), [([[["x"]]], r"\['x'\]"), ([[1, "one"]], "1, 'one'")]
)
def test_fit_invalid_labels_raises_and_preserves_classes(rows, message):
    binarizer = MultiLabelBinarizer().fit([["a"]])
    with pytest.raises(TypeError, match=message):
        binarizer.fit(rows)
    assert binarizer.classes_.tolist() == ["a"]
