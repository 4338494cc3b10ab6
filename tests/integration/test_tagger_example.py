"""The tagger example parses common CSV dialects, and trains on any script."""

import csv
import io

import numpy as np
import pytest
from sklearn.metrics import f1_score

from examples import tagger

pytestmark = pytest.mark.filterwarnings("error")
HEADER = ["id", "text", "tags"]
ROWS = [[1, 'one, "two"; three', "NA|café"], [2, "four\tfive", "war"]] * 5


def format_csv(rows, **dialect):
    file = io.StringIO()
    csv.writer(file, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return file.getvalue()


@pytest.fixture
def read_csv(tmp_path):
    def read_csv(content):
        (tmp_path / "films.csv").write_bytes(content.encode())
        return tagger.read_dataset(tmp_path / "films.csv", "text", "tags", "|")

    return read_csv


CSV_WITHOUT_ID = format_csv(row[1:] for row in [HEADER, *ROWS])
CSV_VARIANTS = {
    "commas": format_csv([HEADER, *ROWS]),
    "semicolons": format_csv([HEADER, *ROWS], delimiter=";"),
    "tabs": format_csv([HEADER, *ROWS], delimiter="\t"),
    "Windows": "\ufeff" + format_csv([HEADER, *ROWS], lineterminator="\r\n"),
    "all quoted": format_csv([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "header case and spaces": format_csv([["ID", "Text ", " TAGS"], *ROWS]),
    "title row": format_csv([["Films, with text and tags"], [], HEADER, *ROWS]),
    "empty rows": format_csv([HEADER, [], *ROWS, ["", "", ""]]),
    "Markdown fence": f"```csv\n{CSV_WITHOUT_ID}```\nEnjoy!\n",
    "closing fence": f"{CSV_WITHOUT_ID}```\n",
    "reversed columns": format_csv(row[::-1] for row in [HEADER, *ROWS]),
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_read_with_any_csv_variant_returns_same_table(variant, read_csv):
    documents, Y = read_csv(CSV_VARIANTS[variant])
    assert documents.tolist() == [row[1] for row in ROWS]
    assert list(Y) == ["NA", "café", "war"]
    assert Y.to_numpy().tolist() == [[1, 1, 0], [0, 0, 1]] * 5


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([["id", "text", "genre"], *ROWS], "no column 'tags'.*id,text,genre"),
        ([["Films"], ["id", "text", "genre"], *ROWS], "no column 'tags';"),
        ([["id", "context", "tags"], *ROWS], "no column 'text';"),
        ([["Tags", "text", "tags"], *ROWS], "two columns are named 'tags'"),
        ([HEADER, [0, "six", "war", "crime"], *ROWS], "line 2"),
        ([], "no column 'text'"),
    ],
)
def test_read_with_ambiguous_file_raises(rows, message, read_csv):
    with pytest.raises(ValueError, match=message):
        read_csv(format_csv(rows))


@pytest.mark.parametrize(
    ("alphabet", "separator"),
    [
        ([chr(0x4E00 + index) for index in range(60)], ""),
        (
            [chr(0x915 + index // 3) + chr(0x93E + index % 3) for index in range(60)],
            " ",
        ),
    ],
    ids=["Chinese", "Hindi"],
)
def test_train_on_text_without_regex_words_has_high_f1(alphabet, separator):
    rng = np.random.default_rng(0)
    words = ["".join(rng.choice(alphabet, 2)) for _ in range(40)]
    topics = np.arange(200) % 4
    documents = [
        separator.join(
            words[index] for index in rng.permutation([topic, *rng.integers(4, 40, 5)])
        )
        for topic in topics
    ]
    Y = np.eye(4, dtype=int)[topics]
    model = tagger.train_tagger(documents[:150], Y[:150])
    assert f1_score(Y[150:], model.predict(documents[150:]), average="micro") > 0.9
