"""Run one many-label implementation in a separate process, to measure its peak memory.

    python label_trees.py NAME DIRECTORY N_THREADS

DIRECTORY contains X_train.npz, Y_train.npz and X_test.npz. The metrics are written to
DIRECTORY/NAME.npz. This file does not import the `benchmarks` package, since PECOS
needs a separate environment.
"""

import re
import sys
import time
from pathlib import Path

import numpy as np
import scipy.sparse as sp

TOP_K = 5
N_SINGLE_ROW_CALLS = 300


class OvxAdapter:
    def __init__(self, n_threads, prune, fit_method="hard_negatives"):
        from sklearn.svm import LinearSVC

        import ovx

        self.ovx = ovx
        self.model = ovx.OneVsRestClassifier(
            LinearSVC(), n_jobs=n_threads, fit_method=fit_method, prune=prune
        )

    def fit(self, X, Y, directory):
        self.model.fit(X, Y)

    def save_and_reload(self, directory):
        import joblib

        joblib.dump(self.model, directory / "model")
        self.model = self.ovx.compile(joblib.load(directory / "model"))

    def predict_top_k(self, X):
        return self.ovx.predict_top_k(self.model, X, TOP_K)[0]


class PecosAdapter:
    def __init__(self, n_threads):
        from pecos import xmc
        from pecos.xmc.xlinear.model import XLinearModel

        self.xmc, self.model_class, self.n_threads = xmc, XLinearModel, n_threads

    def fit(self, X, Y, directory):
        Y, options = Y.astype(np.float32), {"threads": self.n_threads}
        embeddings = self.xmc.LabelEmbeddingFactory.create(
            Y, X, method="pifa", **options
        )
        tree = self.xmc.Indexer.gen(embeddings, **options)
        self.model = self.model_class.train(X, Y, C=tree, **options)

    def save_and_reload(self, directory):
        self.model.save(str(directory))
        self.model = self.model_class.load(str(directory), is_predict_only=True)

    def predict_top_k(self, X):
        n_threads = self.n_threads if X.shape[0] > 1 else 1
        scores = self.model.predict(X, only_topk=TOP_K, threads=n_threads)
        return scores.indices.reshape(-1, TOP_K)  # sorted by descending score


class OmikujiAdapter:
    def __init__(self, n_threads):
        import omikuji

        self.model_class, self.n_threads = omikuji.Model, n_threads

    def write_training_file(self, X, Y, directory):
        """Write X and Y as a text file, omikuji's only input format. Not timed."""
        from sklearn.datasets import dump_svmlight_file

        self.path = directory.parent / "train.txt"
        with self.path.open("wb") as file:
            file.write(b"%d %d %d\n" % (*X.shape, Y.shape[1]))
            dump_svmlight_file(X, Y, file, multilabel=True)

    def fit(self, X, Y, directory):
        self.model = self.model_class.train_on_data(
            str(self.path), n_threads=self.n_threads
        )

    def save_and_reload(self, directory):
        self.model.save(str(directory))
        self.model = self.model_class.load(str(directory))
        self.model.densify_weights(0.1)  # the default of omikuji's command line
        # omikuji parallelizes over the trees of one row, which is slower than serial.
        self.model.init_prediction_thread_pool(1)

    def predict_top_k(self, X):
        indices, values, indptr = X.indices.tolist(), X.data.tolist(), X.indptr
        rows = (
            list(zip(indices[start:stop], values[start:stop], strict=True))
            for start, stop in zip(indptr, indptr[1:], strict=False)  # noqa: RUF007
        )
        return [
            [label for label, _ in self.model.predict(row, top_k=TOP_K)] for row in rows
        ]


class NapkinXCAdapter:
    def __init__(self, n_threads):
        from napkinxc.models import PLT

        self.model_class, self.n_threads = PLT, n_threads

    def fit(self, X, Y, directory):
        self.model = self.model_class(str(directory), threads=self.n_threads)
        self.model.fit(X, Y.astype(np.float32))

    def save_and_reload(self, directory):
        self.model.load()  # `fit` has already saved the model

    def predict_top_k(self, X):
        return self.model.predict(X, top_k=TOP_K)


BASELINE_ADAPTERS = {
    "PECOS": PecosAdapter,
    "omikuji": OmikujiAdapter,
    "napkinXC": NapkinXCAdapter,
}


def create_adapter(name, n_threads):
    """Return the adapter for `name`: a baseline, or "ovx PRUNE [FIT_METHOD]"."""
    library, *parameters = name.split()
    if library == "ovx":
        prune = None if parameters[0] == "None" else float(parameters[0])
        return OvxAdapter(n_threads, prune, *parameters[1:])
    return BASELINE_ADAPTERS[library](n_threads)


def time_call(call, *arguments):
    start = time.perf_counter()
    call(*arguments)
    return time.perf_counter() - start


def read_peak_bytes():
    """Return this process's peak RSS; `getrusage` would include the parent's peak."""
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", status)[0])


def main(name, directory, n_threads):
    X, Y, X_test = (
        sp.load_npz(directory / f"{stem}.npz")
        for stem in ("X_train", "Y_train", "X_test")
    )
    adapter, model_directory = create_adapter(name, n_threads), directory / name
    model_directory.mkdir(exist_ok=True)
    if hasattr(adapter, "write_training_file"):
        adapter.write_training_file(X, Y, model_directory)
    fit_seconds = time_call(adapter.fit, X, Y, model_directory)
    peak_bytes = read_peak_bytes()
    adapter.save_and_reload(model_directory)
    predict = adapter.predict_top_k
    top_labels = predict(X_test)
    rows = [X_test[[index]] for index in range(N_SINGLE_ROW_CALLS)]
    saved_files = [path for path in model_directory.rglob("*") if path.is_file()]
    batch_seconds = min(time_call(predict, X_test) for _ in range(3))
    np.savez(
        directory / f"{name}.npz",
        top_labels=top_labels,
        fit_seconds=fit_seconds,
        peak_bytes=peak_bytes,
        saved_bytes=sum(path.stat().st_size for path in saved_files),
        batch_seconds_per_row=batch_seconds / X_test.shape[0],
        single_row_seconds=np.median([time_call(predict, row) for row in rows]),
    )


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), int(sys.argv[3]))
