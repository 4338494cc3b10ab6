"""Train, tune and save a text tagger from a CSV file of texts and their tags."""

import argparse
import csv
import re
import sys
from itertools import islice, product
from pathlib import Path

import joblib
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline

import ovx
from ovx.feature_extraction.text import TfidfVectorizer

MIN_ROWS = 10
MAX_PREAMBLE_LINES = 20
DELIMITERS = ",;\t|"
FENCE_PATTERN = r"\s*(?:```+|~~~+)\s*"


def find_header(path, column_names):
    """Return the lines above the header, the delimiter, and the column indices."""
    expected = [name.strip().casefold() for name in column_names]
    with path.open(encoding="utf-8-sig") as file:
        lines = list(islice(file, MAX_PREAMBLE_LINES))
    missing_names = column_names  # from the line with the fewest missing names
    for (line_index, line), delimiter in product(enumerate(lines), DELIMITERS):
        fields = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        fields = [field.strip().casefold() for field in fields]
        unmatched_names = [
            name for name in column_names if name.strip().casefold() not in fields
        ]
        if not unmatched_names:
            if duplicates := [name for name in expected if fields.count(name) > 1]:
                raise ValueError(f"two columns are named {duplicates[0]!r}")
            return lines[:line_index], delimiter, list(map(fields.index, expected))
        missing_names = min(missing_names, unmatched_names, key=len)
    first_line = "".join(lines[:1]).strip()
    quoted_names = " or ".join(map(repr, missing_names))
    raise ValueError(f"no column {quoted_names}; the first line is {first_line!r}")


def drop_markdown_fence(table, preamble):
    """Drop a closing fence, and all rows below it if `preamble` has an opening one."""
    is_rest_empty = (table.iloc[:, 1:] == "").all(axis=1)
    is_fence = table[0].str.fullmatch(FENCE_PATTERN) & is_rest_empty
    if is_fence.any() and any(re.match(FENCE_PATTERN, line) for line in preamble):
        return table[~is_fence & (table.index < is_fence[is_fence].index[-1])]
    return table[~is_fence]


def read_dataset(path, text_column, tags_column, sep):
    """Return the texts, and a data frame with one indicator column per tag."""
    preamble, delimiter, indices = find_header(path, [text_column, tags_column])
    # Only an empty field is missing, since "NA" and "null" are valid tags. With
    # header=None, a row with extra fields raises; otherwise pandas would drop them.
    table = pd.read_csv(
        path,
        sep=delimiter,
        skiprows=len(preamble),
        header=None,
        dtype=str,
        keep_default_na=False,
        skipinitialspace=True,
    )
    if delimiter == "\t" and table.stack().str.contains("\t.*\n", flags=re.S).any():
        raise ValueError('an unclosed " merges several rows into one field')
    table = drop_markdown_fence(table, preamble)
    table = table.iloc[1:, indices].set_axis([text_column, tags_column], axis=1)
    table = table[table[text_column].str.strip() != ""]
    binarizer = ovx.MultiLabelBinarizer(sep=sep).set_output(transform="pandas")
    Y = binarizer.fit_transform(table[tags_column])
    if len(Y) < MIN_ROWS or Y.shape[1] < 2:
        raise ValueError(
            f"training needs at least {MIN_ROWS} texts and 2 tags; the column "
            f"{text_column!r} has {len(Y)} texts, with {Y.shape[1]} distinct tags in "
            f"{tags_column!r}"
        )
    return table[text_column], Y


def train_tagger(texts, Y):
    """Return a pipeline that is fitted on `texts` and the indicator matrix `Y`."""
    # Character n-grams work for any script: the default token pattern does not segment
    # Chinese, and splits Hindi words at their vowel signs. Accents are stripped because
    # they have both a composed and a decomposed encoding.
    vectorizer = TfidfVectorizer(
        analyzer="char_wb",
        ngram_range=(1, 4),
        min_df=2,
        sublinear_tf=True,
        strip_accents="unicode",
    )
    classifier = ovx.OneVsRestClassifier(
        LogisticRegression(C=10), threshold="micro", fit_method="joint"
    )
    return make_pipeline(vectorizer, classifier).fit(texts, Y)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("csv", type=Path, help="a UTF-8 file with a header row")
    parser.add_argument("--text", default="text", help="name of the text column")
    parser.add_argument("--tags", default="tags", help="name of the tags column")
    parser.add_argument("--sep", default="|", help="separator between tags")
    parser.add_argument(
        "--out", type=Path, default=Path("tagger.joblib"), help="output model file"
    )
    args = parser.parse_args()
    sys.stdout.reconfigure(errors="backslashreplace")  # for unencodable characters
    if args.out.resolve() == args.csv.resolve():
        parser.error(f"--out={args.out} would overwrite the CSV file")
    try:
        texts, Y = read_dataset(args.csv, args.text, args.tags, args.sep)
    except (OSError, ValueError) as error:
        parser.error(f"{args.csv}: {error}")
    texts, test_texts, Y, Y_test = train_test_split(texts, Y, random_state=0)
    joblib.dump(train_tagger(texts, Y), args.out)

    tagger = joblib.load(args.out)  # includes the label names and thresholds
    f1 = f1_score(Y_test, tagger.predict(test_texts), average="micro")
    print(f"Held-out micro-F1: {f1:.2f}. Predicted tags of the first held-out rows:")
    table = ovx.predict_labels(tagger, test_texts[:5], min_labels=1, output="pandas")
    print(table[["label", "score"]].set_index(test_texts.str[:50].iloc[table["row"]]))


if __name__ == "__main__":
    main()
