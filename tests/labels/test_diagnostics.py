"""Warnings and errors for delimited strings with a probably incorrect `sep`."""

import ast
import json
import re
import shlex

import pandas as pd
import pytest

from ovx import MultiLabelBinarizer

pytestmark = pytest.mark.filterwarnings("error")


def apply_suggested_fix(message, rows, sep):
    """Apply the last code snippet and `sep` in `message`; return the row labels."""
    column = pd.Series(rows)
    for code in re.findall("`(column.*?)`", message)[-1:]:
        column = eval(
            code, {"ast": ast, "json": json, "shlex": shlex, "column": column}
        )
    sep = [sep, *re.findall(r"(?:Pass|and) sep=('[^']*')[.:]", message)][-1]
    binarizer = MultiLabelBinarizer(sep=ast.literal_eval(sep))
    return binarizer.inverse_transform(binarizer.fit_transform(column))


@pytest.mark.parametrize("method", ["fit", "fit_transform", "partial_fit"])
@pytest.mark.parametrize(
    ("sep", "rows", "cause"),
    [
        (", ", ["a,b", "b, c"], "without the space"),
        (" | ", ["a|b", "b | c"], "without the space"),
        (" ", ["a, b", "b, c"], "before sep"),
        ("|", ["a,b", "b,c"], "splits no string"),
        (",", ["a;b", "b;c"], "splits no string"),
        (",", ["{a,b}", "{b,c}"], "brackets"),
        ("|", ["[a|b]", "[b|c]"], "brackets"),
        (",", ['"a","b"', "b,c"], "quotes"),
        (",", ["'a', 'b'", "b,c"], "quotes"),
        (",", ["\u201ca,b\u201d", "b,c"], "quotes"),
        (",", ["a\uff0cb", "b,c"], "full-width"),
        (",", ["a\u3001b", "b,c"], "full-width"),
        ("|", ["a\uff5cb", "b|c"], "full-width"),
        ("\uff0c", ["a,b", "b\uff0cc"], "an ASCII separator"),
        ("|", ["a|B", "b|c"], "only in case"),
        ("|", ["a|\uff42", "b|c"], "compatibility form"),
        ("|", ["a|b.", "b|c"], "trailing period"),
    ],
)
def test_diagnostics_suspicious_labels_warn_once_with_working_fix(
    sep, rows, cause, method
):
    binarizer = MultiLabelBinarizer(sep=sep)
    with pytest.warns(UserWarning, match=cause) as warning_records:
        getattr(binarizer, method)(rows)
    assert [warning.filename for warning in warning_records] == [__file__]
    assert apply_suggested_fix(str(warning_records[0].message), rows, repr(sep)) == [
        ("a", "b"),
        ("b", "c"),
    ]
    binarizer.transform(rows)
    MultiLabelBinarizer(sep=sep, classes=binarizer.classes_).fit_transform(rows)


def test_diagnostics_multiple_problems_warn_once():
    binarizer = MultiLabelBinarizer(sep="|").fit(["a|b c"])
    with pytest.warns(
        UserWarning, match="quotes.*in case.*in spaces"
    ) as warning_records:
        binarizer.partial_fit(['"q"|A|b  c'])
    assert len(warning_records) == 1
    binarizer.partial_fit(["A|z"])


def test_diagnostics_valid_punctuation_does_not_warn():
    rows = ["Smith, John|[draft]|(1999)|Up (2009)", "'90s|it's|C++|:)|Drama", [1]]
    MultiLabelBinarizer(sep="|").fit(rows[:2]).partial_fit(rows[2:])


@pytest.mark.parametrize(
    ("row", "labels"),
    [
        ("['a', \"b's\"]", ("a", "b's")),
        ("[\"a's\", 'b']", ("a's", "b")),
        ("['a' 'b, c'\n \"d's\"]", ("a", "b, c", "d's")),
        ("['a']", ("a",)),
        ("[1 2]", ("1", "2")),
        ("[1, 2e3]", (1, 2000)),
        ('["a/b", "\\ud83d\\ude00", null]', ("a/b", "\U0001f600")),
        ("('a',)", ("a",)),
        ("{'a', 'b'}", ("a", "b")),
        ('{"a b","c d"}', ("a b", "c d")),
        ("{}", ()),
        ("[a, b c]", ("a", "b c")),
    ],
)
def test_diagnostics_serialized_list_raises_with_working_fix(row, labels):
    with pytest.raises(ValueError, match="list written as a string") as error_info:
        MultiLabelBinarizer(sep="|").fit([row])
    assert apply_suggested_fix(str(error_info.value), [row, None], "'|'") == [
        labels,
        (),
    ]


@pytest.mark.parametrize("row", ["[np.str_('a'), np.str_('b')]", "['a', nan]"])
def test_diagnostics_unparsable_serialized_list_raises(row):
    with pytest.raises(ValueError, match="save the lists again"):
        MultiLabelBinarizer().fit([row])
