"""Tens of thousands of labels: a comparison with label trees, and scaling behavior."""

import argparse
import os
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfTransformer

from benchmarks import machine
from benchmarks.datasets import read_csr

RUNNER_PATH = Path(__file__).parent / "baselines" / "label_trees.py"
N_TEST_ROWS = 5000
TABLE_HEADER = (
    "| | fit, s | peak, MB | saved, MB | precision at 1, 3, 5 | top 5, µs per row "
    "| one row, µs |\n|---|---|---|---|---|---|---|"
)


def _make_tfidf_splits(counts, Y, n_train, test_rows):
    """Return sublinear TF-IDF (`min_df=2`), and the labels seen in training."""
    counts = counts[:, counts[:n_train].getnnz(axis=0) >= 2].astype(np.float32)
    Y = Y[:, Y[:n_train].getnnz(axis=0) >= 1].astype(np.int8)
    X = TfidfTransformer(sublinear_tf=True).fit(counts[:n_train]).transform(counts)
    X.sort_indices()
    return {
        "X_train": X[:n_train],
        "Y_train": Y[:n_train],
        "X_test": X[test_rows],
        "Y_test": Y[test_rows],
    }


def load_splits(path, n_rows=None):
    """Load the dataset at `path`, with its first `n_rows` training rows or all."""
    with np.load(path) as archive:
        X, Y = read_csr(archive, "X"), read_csr(archive, "Y")
        n_train = int(archive["n_train"])
    test_rows = slice(n_train, n_train + N_TEST_ROWS)
    return _make_tfidf_splits(X, Y, n_rows or n_train, test_rows)


def generate_splits(n_rows, n_labels, n_words=100_000):
    """Generate rows with 3 labels, 6 of each label's 12 words, and 60 common words."""
    rng, n_total = np.random.default_rng(0), n_rows + N_TEST_ROWS
    labels = np.resize(rng.permutation(n_labels), (n_total, 3))
    labels[:, 1:] = rng.permuted(labels[:, 1:], axis=0)
    label_words = rng.integers(1000, n_words, (n_labels, 12))
    topic_words = label_words[labels[..., None], rng.integers(12, size=(n_total, 3, 6))]
    common_words = (n_words ** rng.random((n_total, 60))).astype(int) - 1  # Zipf's law

    def count_columns(columns, n_columns):
        rows = np.arange(n_total).repeat(columns.shape[1])
        entries = np.ones(columns.size), (rows, columns.ravel())
        return sp.csr_matrix(entries, (n_total, n_columns))

    words = np.hstack((topic_words.reshape(n_total, -1), common_words))
    X, Y = count_columns(words, n_words), count_columns(labels, n_labels) > 0
    return _make_tfidf_splits(X, Y, n_rows, slice(n_rows, None))


def compare_implementations(title, splits, names, baseline_python):
    """Print a table with one row for each implementation in `names`.

    Baselines run in the interpreter `baseline_python`, and are skipped if it is None.
    """
    n_rows, n_features = splits["X_train"].shape
    n_labels = splits["Y_train"].shape[1]
    print(f"### {title}\n\n{n_rows:,} rows, {n_features:,} features")
    print(f"and {n_labels:,} labels.\n\n{TABLE_HEADER}", flush=True)
    with TemporaryDirectory() as directory:
        for name, matrix in splits.items():
            sp.save_npz(Path(directory, name), matrix, compressed=False)
        for name in names:
            python = sys.executable if name.startswith("ovx") else baseline_python
            if not python:
                continue
            command = python, "-P", RUNNER_PATH, name, directory, str(os.cpu_count())
            process = subprocess.run(command, capture_output=True, text=True)
            if process.returncode:
                raise RuntimeError(f"implementation {name!r} failed:\n{process.stderr}")
            with np.load(Path(directory, f"{name}.npz")) as metrics:
                print(_format_row(name, metrics, splits["Y_test"]), flush=True)
    print()


def _format_row(name, metrics, Y_test):
    top_labels = metrics["top_labels"]
    is_relevant = Y_test[np.arange(len(top_labels))[:, None], top_labels].toarray()
    precisions = ", ".join(f"{100 * is_relevant[:, :k].mean():.1f}" for k in (1, 3, 5))
    return (
        f"| {name} | {metrics['fit_seconds']:.1f} | {metrics['peak_bytes'] / 1e6:,.0f} "
        f"| {metrics['saved_bytes'] / 1e6:,.0f} | {precisions} "
        f"| {metrics['batch_seconds_per_row'] * 1e6:,.1f} "
        f"| {metrics['single_row_seconds'] * 1e6:,.0f} |"
    )


def main():
    parts = "trees", "joint", "growth"
    parser = argparse.ArgumentParser("python -m benchmarks.many_labels", None, __doc__)
    parser.add_argument(
        "part", nargs="?", choices=parts, help="comparison to run (default: all)"
    )
    parser.add_argument("--data", type=Path, help="directory that contains tibsid.npz")
    parser.add_argument(
        "--python", help="Python interpreter with libpecos, omikuji and napkinxc"
    )
    args = parser.parse_args()
    selected_parts = [args.part] if args.part else parts
    print(machine.describe_environment(), end="\n\n")
    if args.data and "trees" in selected_parts:
        names = "ovx 0.1", "ovx 0.2", "PECOS", "omikuji", "napkinXC"
        splits = load_splits(args.data / "tibsid.npz")
        compare_implementations("tibsid", splits, names, args.python)
    if args.data and "joint" in selected_parts:
        names = "ovx 0.1 joint", "ovx None joint", "ovx 0.1"
        splits = load_splits(args.data / "tibsid.npz", 20_000)
        compare_implementations("tibsid, first rows", splits, names, args.python)
    if "growth" in selected_parts:
        names = "ovx 0.2", "PECOS"
        for shape in (100_000, 10_000), (100_000, 100_000), (300_000, 100_000):
            splits = generate_splits(*shape)
            compare_implementations("generated", splits, names, args.python)


if __name__ == "__main__":
    main()
