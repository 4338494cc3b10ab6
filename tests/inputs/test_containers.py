"""A container is accepted only if its type or protocol determines its contents."""

from collections import Counter
from types import MappingProxyType

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import clone
from sklearn.base import BaseEstimator
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.ensemble import VotingClassifier
from sklearn.feature_extraction import text as sklearn_text
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import StandardScaler

import ovx
from ovx.feature_extraction.text import TfidfVectorizer
from tests.helpers import make_documents, make_multiclass_data

pl = pytest.importorskip("polars")

DOCUMENTS, DOCUMENT_CLASSES = make_documents(40)
X, y = make_multiclass_data(3, 60, 4)
FRAME = pd.DataFrame(X, columns=list("abcd"))


class SparkDataFrame:
    """A stub of Spark's DataFrame: iteration yields the column names."""

    columns = ("text",)

    def __getitem__(self, index):
        return self.columns[index]


class ArrowRelation(SparkDataFrame):
    """A stub of DuckDB's relation, which exports rows as an Arrow stream."""

    def __init__(self, table):
        self.table = table

    @property
    def shape(self):
        return self.table.shape

    def __arrow_c_stream__(self, requested_schema=None):
        return self.table.__arrow_c_stream__(requested_schema)


class GetItemOnly:
    def __getitem__(self, index):
        return "text"[index]


UNSUPPORTED_CONTAINERS = [
    pl.LazyFrame({"text": DOCUMENTS}),
    SparkDataFrame(),
    {"text": DOCUMENTS[:3]},
    MappingProxyType({"text": DOCUMENTS[:3]}),
]
parametrize_unsupported_containers = pytest.mark.parametrize(
    "container", UNSUPPORTED_CONTAINERS, ids=lambda container: type(container).__name__
)
requires_arrow_stream = pytest.mark.skipif(
    not hasattr(pa.ChunkedArray, "__arrow_c_stream__"), reason="needs pyarrow 16"
)


@pytest.fixture(scope="module")
def document_predictors():
    """Return one prediction function for each code path that takes documents."""

    def fit_pipeline(*steps):
        return make_pipeline(*steps).fit(DOCUMENTS, DOCUMENT_CLASSES)

    linear_model = ovx.OneVsRestClassifier(LogisticRegression())
    base_estimator = make_pipeline(sklearn_text.TfidfVectorizer(), LogisticRegression())
    calibrated_model = CalibratedClassifierCV(base_estimator, cv=2)
    hashing_vectorizer = sklearn_text.HashingVectorizer(n_features=256)
    sklearn_pipeline = fit_pipeline(sklearn_text.TfidfVectorizer(), clone(linear_model))
    models = [
        fit_pipeline(TfidfVectorizer(), clone(linear_model)),
        fit_pipeline(
            TfidfVectorizer(tokenizer=str.split, token_pattern=None),
            clone(linear_model),
        ),
        ovx.compile(sklearn_pipeline),
        ovx.compile(fit_pipeline(hashing_vectorizer, clone(linear_model))),
        ovx.compile(
            fit_pipeline(
                make_union(hashing_vectorizer, TfidfVectorizer()), clone(linear_model)
            )
        ),
        ovx.OneVsRestClassifier(base_estimator).fit(DOCUMENTS, DOCUMENT_CLASSES),
        ovx.OneVsOneClassifier(base_estimator).fit(DOCUMENTS, DOCUMENT_CLASSES),
        ovx.OneVsRestClassifier(calibrated_model).fit(DOCUMENTS, DOCUMENT_CLASSES),
        ovx.compile(clone(calibrated_model).fit(DOCUMENTS, DOCUMENT_CLASSES)),
        ovx.compile(
            VotingClassifier([("a", base_estimator)]).fit(DOCUMENTS, DOCUMENT_CLASSES)
        ),
    ]
    return [model.predict for model in models] + [
        lambda documents: ovx.predict_top_k(sklearn_pipeline, documents, 1)[0][:, 0]
    ]


@parametrize_unsupported_containers
def test_documents_in_unsupported_container_raise(container, document_predictors):
    for function in (*document_predictors, TfidfVectorizer().fit):
        with pytest.raises(TypeError, match=rf"{type(container).__name__}.*(Sel|Col)"):
            function(container)


def test_documents_without_iteration_protocol_raise():
    with pytest.raises(TypeError, match="is a GetItemOnly"):
        TfidfVectorizer(analyzer="char").fit(GetItemOnly())


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame])
@pytest.mark.parametrize("n_rows", [1, 4])
def test_documents_in_one_column_frame_equal_list(
    make_frame, n_rows, document_predictors
):
    documents = DOCUMENTS[1 : 1 + n_rows]
    for function in document_predictors:
        assert_array_equal(function(make_frame({"w3": documents})), function(documents))


@requires_arrow_stream
@pytest.mark.parametrize(
    "base_estimator", [LogisticRegression(), KNeighborsClassifier()]
)
def test_predict_arrow_stream_exporter_matches_frame(base_estimator):
    relation = ArrowRelation(pa.table({"text": DOCUMENTS}))
    vectorizer = TfidfVectorizer().fit(DOCUMENTS)
    assert (vectorizer.transform(relation) != vectorizer.transform(DOCUMENTS)).nnz == 0
    model = ovx.OneVsRestClassifier(base_estimator).fit(FRAME, y)
    assert_array_equal(
        model.predict(ArrowRelation(pa.table(FRAME))), model.predict(FRAME)
    )
    with pytest.raises(ValueError, match="feature names"):
        model.predict(ArrowRelation(pa.table(FRAME.iloc[:, ::-1])))


@parametrize_unsupported_containers
@pytest.mark.parametrize(
    "base_estimator", [LogisticRegression(), KNeighborsClassifier()]
)
def test_features_in_unsupported_container_raise(container, base_estimator):
    model = ovx.OneVsRestClassifier(base_estimator).fit(X, y)
    for function in (model.predict, lambda X: clone(model).fit(X, y)):
        with pytest.raises(TypeError, match=type(container).__name__):
            function(container)


@parametrize_unsupported_containers
def test_labels_in_unsupported_container_raise(container):
    for function in (
        ovx.MultiLabelBinarizer(sep="|").fit,
        ovx.LabelBinarizer().fit,
        lambda y: ovx.OneVsRestClassifier(LogisticRegression()).fit(X, y),
    ):
        with pytest.raises(TypeError, match=type(container).__name__):
            function(container)


def test_binarizer_frame_as_row_raises():
    with pytest.raises(TypeError, match="Row 1 is a DataFrame"):
        ovx.MultiLabelBinarizer().fit([["a"], pd.DataFrame({"tags": ["a"]})])


def make_data_array(frame):
    return pytest.importorskip("xarray").DataArray(frame)


@pytest.mark.parametrize(
    "base_estimator", [LogisticRegression(), KNeighborsClassifier()]
)
@pytest.mark.parametrize(
    "convert", [pa.table, pa.RecordBatch.from_pandas, make_data_array]
)
def test_predict_reordered_named_columns_raises(base_estimator, convert):
    for training_data in (FRAME, convert(FRAME)):
        model = ovx.OneVsRestClassifier(base_estimator).fit(training_data, y)
        for predict in (model.predict, ovx.compile(model).predict):
            assert_array_equal(predict(convert(FRAME)), predict(FRAME))
            with pytest.raises(ValueError, match="feature names"):
                predict(convert(FRAME.iloc[:, ::-1]))


def test_predict_polars_struct_column_validates_field_names():
    model = ovx.OneVsRestClassifier(LogisticRegression()).fit(FRAME, y)
    frame = pl.DataFrame(X, schema=list(FRAME))
    assert_array_equal(model.predict(frame.to_struct()), model.predict(FRAME))
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame.select(frame.columns[::-1]).to_struct())


VECTOR_COLUMNS = {
    "arrays": lambda X: pd.Series(list(X), index=range(5, 5 + len(X))),
    "lists": lambda X: pd.Series(X.tolist()),
    "object array": lambda X: pd.Series(list(X)).to_numpy(),
    "pandas frame": lambda X: pd.DataFrame({"embedding": list(X)}),
    "polars frame": lambda X: pl.DataFrame({"embedding": X.tolist()}),
    "Arrow-backed": lambda X: pd.Series(
        pd.arrays.ArrowExtensionArray(pa.array(list(X)))
    ),
}


@pytest.mark.parametrize("name", VECTOR_COLUMNS)
@pytest.mark.parametrize(
    "base_estimator",
    [
        LogisticRegression(),
        KNeighborsClassifier(),
        make_pipeline(StandardScaler(), LogisticRegression()),
        make_pipeline(PCA(2), LogisticRegression()),
    ],
)
def test_vector_column_any_container_matches_matrix(name, base_estimator):
    column = VECTOR_COLUMNS[name](X)
    expected = ovx.OneVsRestClassifier(base_estimator).fit(X, y).predict_proba(X)
    model = ovx.OneVsRestClassifier(base_estimator).fit(column, y)
    assert_allclose(model.predict_proba(column), expected)
    if len(getattr(base_estimator, "steps", ())):
        predictor = ovx.compile(clone(base_estimator).fit(X, y))
        assert_array_equal(predictor.predict(column), predictor.predict(X))


@pytest.mark.parametrize(
    ("row", "message"), [(None, "Row 1 of X has no vector"), (X[0, :3], "row 1 has 3")]
)
def test_vector_column_invalid_row_raises(row, message):
    model = ovx.OneVsRestClassifier(LogisticRegression()).fit(X, y)
    with pytest.raises(ValueError, match=message):
        model.predict(pd.Series([X[0], row, X[2]]))


class SeriesStacker(BaseEstimator):
    def fit(self, X, y=None):
        self.n_features_in_ = len(X.iloc[0])
        return self

    def transform(self, X):
        return np.stack(X.to_list())


def test_vector_column_custom_transformer_receives_unconverted_series():
    column = pd.Series(list(X))
    base_estimator = make_pipeline(SeriesStacker(), LogisticRegression())
    expected = ovx.OneVsRestClassifier(base_estimator[-1]).fit(X, y).predict(X)
    assert_array_equal(
        ovx.OneVsRestClassifier(base_estimator).fit(column, y).predict(column), expected
    )
    assert_array_equal(
        ovx.compile(base_estimator.fit(column, y)).predict(column),
        base_estimator.predict(column),
    )


LABEL_MAPPINGS = [{"bread": 1.0, "eggs": 0.0}, {"bread": 0.0, "eggs": 1.0}]
ARROW_MAP = pa.array(
    [list(row.items()) for row in LABEL_MAPPINGS], pa.map_(pa.string(), pa.float64())
)


@pytest.mark.parametrize(
    "rows",
    [
        LABEL_MAPPINGS,
        [{"bread": True, "eggs": False}, {"bread": np.int8(-1), "eggs": np.True_}],
        [Counter(bread=2), MappingProxyType({"eggs": 1})],
        pd.Series(LABEL_MAPPINGS),
        pl.Series(LABEL_MAPPINGS),
        pa.array(LABEL_MAPPINGS),
        ARROW_MAP,
        list(ARROW_MAP),
        pd.Series(pd.arrays.ArrowExtensionArray(ARROW_MAP)),
    ],
)
def test_binarizer_mapping_rows_select_keys_with_positive_values(rows):
    binarizer = ovx.MultiLabelBinarizer()
    assert_array_equal(binarizer.fit_transform(rows), np.eye(2))
    assert list(binarizer.classes_) == ["bread", "eggs"]
    assert_array_equal(binarizer.transform(rows), np.eye(2))


@pytest.mark.parametrize("value", [0.3, np.nan, None, "yes", {"a": 1}, -2])
def test_binarizer_mapping_with_ambiguous_value_raises(value):
    with pytest.raises(ValueError, match=r"Row 1.*the label 'eggs'.*list\(row\)"):
        ovx.MultiLabelBinarizer().fit([{"eggs": 1}, {"eggs": value}])


@pytest.mark.parametrize("container", [list, pd.Series, pl.Series, pa.array])
@pytest.mark.parametrize("brackets", ["<>", "[]", "()"])
def test_binarizer_bracket_separator_strips_outer_brackets(container, brackets):
    translation = str.maketrans("<>", brackets)
    label_strings = ["<git><bash>", "<git>", "", " <f(x)><bash><git> ", None]
    label_strings = container(
        [string and string.translate(translation) for string in label_strings]
    )
    binarizer = ovx.MultiLabelBinarizer(sep=brackets[::-1])
    expected = [[1, 0, 1], [0, 0, 1], [0, 0, 0], [1, 1, 1], [0, 0, 0]]
    assert_array_equal(binarizer.fit_transform(label_strings), expected)
    assert list(binarizer.classes_) == ["bash", "f(x)", "git"]
    assert_array_equal(
        binarizer.partial_fit(label_strings).transform(label_strings), expected
    )


def test_binarizer_known_class_with_bracket_is_not_stripped():
    """A saved binarizer whose classes contain brackets must keep its columns."""
    binarizer = ovx.MultiLabelBinarizer(sep="><", classes=["<git", "bash>", "git"])
    assert_array_equal(binarizer.fit_transform(["<git><bash>"]), [[1, 1, 0]])
    assert_array_equal(binarizer.transform(["<git><bash>"]), [[1, 1, 0]])


@pytest.mark.parametrize("sep", ["|", ",", " ", ">", "<", "<>"])
def test_binarizer_angle_brackets_with_other_separator_warn(sep):
    with pytest.warns(UserWarning, match="look like '<a><b>': pass sep='><'"):
        ovx.MultiLabelBinarizer(sep=sep).fit(["<git><bash>", "<git>"])


def test_binarizer_angle_brackets_without_separator_raise():
    with pytest.raises(ValueError, match='sep="><"'):
        ovx.MultiLabelBinarizer().fit(["<git><bash>"])


def test_binarizer_comparison_signs_do_not_warn():
    binarizer = ovx.MultiLabelBinarizer(sep="|").fit(["<5|>50", "<none>"])
    assert list(binarizer.classes_) == ["<5", "<none>", ">50"]
