"""Real datasets, loaded from a directory (docs/performance.md has the file format)."""

from dataclasses import dataclass
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

# Only `benchmarks.many_labels` loads these: their dense weights do not fit in RAM.
MANY_LABEL_DATASETS = ("tibsid",)


@dataclass
class Dataset:
    """Features and targets; the first `n_train` rows are the training split."""

    name: str
    X: Any
    y: Any
    n_train: int

    @property
    def train(self) -> tuple[Any, Any]:
        return self.X[: self.n_train], self.y[: self.n_train]

    @property
    def test(self) -> tuple[Any, Any]:
        return self.X[self.n_train :], self.y[self.n_train :]

    @property
    def is_multilabel(self) -> bool:
        return self.y.ndim == 2


def read_csr(archive: Any, prefix: str) -> sp.csr_matrix:
    indices, indptr = archive[f"{prefix}_indices"], archive[f"{prefix}_indptr"]
    data = archive.get(f"{prefix}_data", np.ones(len(indices), dtype=int))
    return sp.csr_matrix((data, indices, indptr), shape=archive[f"{prefix}_shape"])


class DatasetCollection(dict[str, Dataset]):
    """The numeric datasets of `directory` by name; `corpora` has the text datasets."""

    def __init__(self, directory: Path | None) -> None:
        self.directory = directory

    @cached_property
    def corpora(self) -> dict[str, tuple[list[str], list[list[str]], int]]:
        """`(texts, labels, n_train)` by name, with the training rows first."""
        corpora = {}
        for path in sorted(self.directory.glob("*.parquet")) if self.directory else ():
            table = import_module("polars").read_parquet(path)
            table = table.sort("train", descending=True, maintain_order=True)
            texts, labels = table["text"].to_list(), table["labels"].to_list()
            corpora[path.stem] = texts, labels, table["train"].sum()
        return corpora


def load_datasets(directory: Path | None) -> DatasetCollection:
    """Return the datasets in `directory`, or an empty collection if it is None."""
    datasets = DatasetCollection(directory)
    for path in sorted(directory.glob("*.npz")) if directory else ():
        if path.stem in MANY_LABEL_DATASETS:
            continue
        with np.load(path) as archive:
            X = archive["X"] if "X" in archive else read_csr(archive, "X")
            y = archive["y"] if "y" in archive else read_csr(archive, "Y")
            datasets[path.stem] = Dataset(path.stem, X, y, int(archive["n_train"]))
    return datasets
