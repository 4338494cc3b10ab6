"""The binarizers as pipeline steps, and `set_output`."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.pipeline import make_pipeline

from ovx import LabelBinarizer, MultiLabelBinarizer
from tests.helpers import make_logistic_regression, skip_unless_sklearn_supports_polars


@pytest.mark.parametrize("output", ["pandas", "polars"])
def test_multilabel_binarizer_in_pipeline_supports_set_output(output):
    if output == "polars":
        skip_unless_sklearn_supports_polars()
    table = pd.DataFrame({"tags": ["a|b", "b", "c"], "n": [1, 2, 3]}, index=[7, 8, 9])
    for column in ("tags", ["tags"]):
        transformer = make_column_transformer((MultiLabelBinarizer(sep="|"), column))
        result = transformer.set_output(transform=output).fit_transform(table)
        assert list(result.columns) == [f"multilabelbinarizer__{c}" for c in "abc"]
    pipeline = make_pipeline(MultiLabelBinarizer(sep="|"), make_logistic_regression(99))
    assert pipeline.fit(table.tags, table.n).predict(["c"]) == 3
    binarizer = MultiLabelBinarizer(sep="|").set_output(transform="pandas")
    assert binarizer.fit_transform(y=table[["tags"]]).index.tolist() == [7, 8, 9]


@pytest.mark.parametrize("output", ["pandas", "polars"])
def test_binarizers_global_transform_output_is_ignored(output):
    pytest.importorskip(output)
    rows = [["a"], ["b"]]
    table = pd.DataFrame({"tags": ["a|b", "b"], "category": ["x", "y"]})
    with config_context(transform_output=output):
        assert type(MultiLabelBinarizer().fit_transform(rows)) is np.ndarray
        assert sp.issparse(
            MultiLabelBinarizer(sparse_output=True).fit(rows).transform(rows)
        )
        assert type(LabelBinarizer().fit_transform(["a", "b"])) is np.ndarray
        pipeline = make_pipeline(MultiLabelBinarizer()).set_output(transform="pandas")
        assert type(pipeline.fit_transform(rows)) is pd.DataFrame
        steps = (MultiLabelBinarizer(sep="|"), "tags"), (LabelBinarizer(), "category")
        transformer = make_column_transformer(*steps, verbose_feature_names_out=False)
        assert list(transformer.fit_transform(table).columns) == ["a", "b", "y"]


@pytest.mark.parametrize("is_routing_enabled", [False, True])
@pytest.mark.parametrize("labels", ["pqq", "pqr"])
def test_label_binarizer_in_pipeline_encodes_column(labels, is_routing_enabled):
    table = pd.DataFrame({"category": list(labels)})
    y, names = [0, 1, 1], ["q"] if labels == "pqq" else ["p", "q", "r"]
    with config_context(enable_metadata_routing=is_routing_enabled):
        pipeline = make_pipeline(LabelBinarizer(), make_logistic_regression(99))
        assert pipeline.fit(table.category, y).predict(["q", "p"]).tolist() == [1, 0]
        encoder = make_pipeline(LabelBinarizer()).fit(table.category, y)
        assert encoder.inverse_transform(encoder.transform(["q"])) == ["q"]
        for column in ("category", ["category"]):
            transformer = make_column_transformer((LabelBinarizer(), column))
            assert_array_equal(
                transformer.fit_transform(table, y), encoder.transform(table)
            )
            assert transformer.get_feature_names_out().tolist() == [
                f"labelbinarizer__{name}" for name in names
            ]
