"""Save a small model of each kind, with its outputs. Run it once for each new format.

It uses only the public API, so that it also runs on an earlier release.
"""

import json
import pickle
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import scipy.sparse as sp
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingClassifier, RandomForestClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression, SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.multioutput import ClassifierChain, MultiOutputClassifier
from sklearn.naive_bayes import BernoulliNB, GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import (
    FunctionTransformer,
    MinMaxScaler,
    Normalizer,
    StandardScaler,
)
from sklearn.svm import SVC, LinearSVC

import ovx
from ovx.feature_extraction.text import CountVectorizer, TfidfVectorizer
from tests.saved import subclasses

DIRECTORY = Path(__file__).parent
X = np.arange(24.0).reshape(12, 2) % 7
y = list("abc") * 4
Y = pd.DataFrame({"low": X[:, 0] < 3, "odd": X[:, 1] % 2 == 1, "never": False})
LABELS = Y[["low", "odd"]].to_numpy(int)
TEXTS = [f"Row {i} is {c * 3}, or {c.upper() * 2}: Déjà vu" for i, c in enumerate(y)]
HUBER = SGDClassifier("modified_huber", alpha=1, random_state=0)


def compute_outputs(name, model):
    """Return the scores of `model`, and any indicator matrix, as nested lists."""
    rows = TEXTS if name.startswith("text") else X
    rows = X @ X.T if name.startswith("precomputed") else rows
    if isinstance(model, CountVectorizer):
        return model.transform(rows).toarray().tolist()
    if isinstance(model, FunctionTransformer):
        return model.transform(rows).tolist()
    if hasattr(model, "transform"):
        return model.transform(y).tolist()
    methods = "decision_function", "predict_proba", "predict"
    scores = getattr(model, next(name for name in methods if hasattr(model, name)))(
        rows
    )
    if scores[0].dtype.kind in "OU":  # a regressor has no scores
        return (scores[:, None] == model.classes_).astype(int).tolist()
    scores = np.hstack(scores) if isinstance(scores, list) else scores
    predicted = model.predict(rows)
    return (np.c_[predicted, scores] if predicted.ndim == 2 else scores).tolist()


def compute_top_scores(name, model):
    """Return the two best scores of each row, which are probabilities if possible."""
    rows = TEXTS if name.startswith("text") else X
    rows = X @ X.T if name.startswith("precomputed") else rows
    return ovx.predict_top_k(model, rows, 2)[1].tolist()


def fit_strategies():
    base = LogisticRegression()
    return {
        "one-vs-rest": ovx.OneVsRestClassifier(base).fit(X, y),
        "tagger": ovx.OneVsRestClassifier(base, threshold=[0.2, 0.7, 0.5]).fit(X, Y),
        "tuned": ovx.OneVsRestClassifier(base, threshold="macro").fit(X, Y),
        "one-vs-one": ovx.OneVsOneClassifier(base).fit(X, y),
        "coupling": ovx.OneVsOneClassifier(base, combine="coupling").fit(X, y),
        "label ranking": ovx.OneVsOneClassifier(base).fit(X, Y),
        "output codes": ovx.OutputCodeClassifier(base, random_state=0).fit(X, y),
        "two classes": ovx.OneVsRestClassifier(base).fit(X, LABELS[:, 0]),
        "one pair": ovx.OneVsOneClassifier(base).fit(X, LABELS[:, 0]),
        "labels": ovx.LabelBinarizer().fit(y),
        "label sets": ovx.MultiLabelBinarizer(sep="|").fit(y),
    }


def fit_base_estimators():
    frozen = FrozenEstimator(MinMaxScaler().fit(X))
    bases = {
        "kernel": SVC(),
        "platt": SVC(probability=True, random_state=0),
        "scaled": make_pipeline(StandardScaler(), HUBER),
        "calibrated": CalibratedClassifierCV(LinearSVC(), cv=2),
        "binarizing": BernoulliNB(binarize=2),
        "regressor": LinearRegression(),
        "pruned": LinearSVC(),
        "trees": RandomForestClassifier(2, random_state=0),
        "boosted": GradientBoostingClassifier(n_estimators=2, random_state=0),
        "python": GaussianNB(),
        "python predict": subclasses.ShiftedThresholdClassifier(),
        "frozen step": make_pipeline(frozen, LinearSVC()),
        "shared python step": make_pipeline(FunctionTransformer(np.sqrt), LinearSVC()),
    }
    models = {k: ovx.OneVsRestClassifier(base).fit(X, y) for k, base in bases.items()}
    for estimator in models["pruned"].estimators_:
        estimator.sparsify()
    one_vs_one = ovx.OneVsOneClassifier
    return models | {
        "prune": ovx.OneVsRestClassifier(LinearSVC(), prune=0.01).fit(X, Y),
        "joint": ovx.OneVsRestClassifier(LinearSVC(), fit_method="joint").fit(X, Y),
        "partial_fit": one_vs_one(HUBER).partial_fit(X, y, list("abcde")),
        "several scalers": one_vs_one(make_pipeline(StandardScaler(), SVC())).fit(X, y),
        "precomputed": one_vs_one(SVC(kernel="precomputed")).fit(X @ X.T, y),
        "sparse kernel": ovx.OneVsRestClassifier(SVC()).fit(
            sp.csr_matrix(X * np.eye(12, 2)), y
        ),
    }


def fit_sklearn_classifiers():
    """Return scikit-learn's own classifiers, which are saved only as Predictors."""
    isotonic = CalibratedClassifierCV(BernoulliNB(binarize=2), method="isotonic", cv=2)
    scaled_svm = make_pipeline(MinMaxScaler(clip=True), SVC())
    multiclass = {
        "softmax": make_pipeline(Normalizer(), LogisticRegression()),
        "libsvm": SVC(probability=True, random_state=0),
        "averaged": CalibratedClassifierCV(scaled_svm, cv=2),
        "calibrated python": CalibratedClassifierCV(GaussianNB(), cv=2),
        "layers": make_pipeline(PCA(2), MLPClassifier(3, "tanh", random_state=0)),
        "python classifier": KNeighborsClassifier(3),
    }
    multilabel = {
        "binary outputs": MultiOutputClassifier(isotonic),
        "chain": ClassifierChain(LogisticRegression(), order=[1, 0]),
        "python outputs": KNeighborsClassifier(3),
    }
    outputs = MultiOutputClassifier(LogisticRegression())
    return (
        {name: model.fit(X, y) for name, model in multiclass.items()}
        | {name: model.fit(X, LABELS) for name, model in multilabel.items()}
        | {"outputs": outputs.fit(X, np.c_[X[:, 0] % 3, LABELS])}
    )


def fit_text_models():
    words = TfidfVectorizer(ngram_range=(1, 2), stop_words=["or"], sublinear_tf=True)
    letters = CountVectorizer(analyzer="char_wb", strip_accents="unicode")
    union = make_union(words, letters, TfidfVectorizer(dtype=np.float32))
    union.transformer_weights = {"tfidfvectorizer-2": 0.3}
    tagger = ovx.OneVsRestClassifier(LogisticRegression())
    pipeline = make_pipeline(union, tagger).fit(TEXTS, y)
    return {"text weights": words, "text counts": letters, "text pipeline": pipeline}


def fit_objects_with_references():
    """Return objects that refer to functions, or to the parts of a classifier."""
    classes = {
        "own state": subclasses.OwnStateClassifier,
        "own state and loader": subclasses.OwnStateAndLoaderClassifier,
        "own loader": subclasses.OwnLoaderClassifier,
    }
    models = {
        name: cls(LogisticRegression()).fit(X, y) for name, cls in classes.items()
    }
    models["own state, unpacked"] = subclasses.OwnStateClassifier(SVC()).fit(X, y)
    transformer = FunctionTransformer(ovx.normalize_scores)
    functions = [getattr(ovx, name) for name in ovx.__all__ if name.islower()]
    transformer.functions_ = list(filter(callable, functions))
    transformer.description_ = ovx.describe(models["own state"])
    tagger, scorer = ovx.OneVsRestClassifier(LinearSVC()), ovx.precision_at_k_scorer(1)
    search = GridSearchCV(tagger, {}, scoring=scorer, cv=2).fit(X, y)
    return models | {"function": transformer, "search": search}


def fit_quietly(*functions):
    with warnings.catch_warnings(action="ignore"):
        return {name: model for fit in functions for name, model in fit().items()}


def save_models(name, models):
    with (DIRECTORY / f"{name}.pickle").open("xb") as file:
        pickle.dump(models, file)
    expected = {key: compute_outputs(key, model) for key, model in models.items()}
    for key, model in models.items():
        if isinstance(model, ovx.Predictor) and key != "outputs":
            expected[f"{key}: top-k"] = compute_top_scores(key, model)
    (DIRECTORY / f"{name}.json").write_text(json.dumps(expected) + "\n")


def main(prefix):
    estimators = fit_quietly(fit_strategies, fit_base_estimators, fit_text_models)
    save_models(prefix, estimators | fit_quietly(fit_objects_with_references))
    models = estimators | fit_quietly(fit_sklearn_classifiers)
    predictors = {k: ovx.compile(m) for k, m in models.items() if hasattr(m, "predict")}
    # A Predictor that holds no estimator must open on any version of scikit-learn.
    python = {k: p for k, p in predictors.items() if b"sklearn" in pickle.dumps(p)}
    python["python predict"] = predictors["python predict"]
    save_models(f"{prefix}-predictors-python", python)
    arrays = {name: each for name, each in predictors.items() if name not in python}
    save_models(f"{prefix}-predictors-arrays", arrays)


if __name__ == "__main__":
    main(*sys.argv[1:])  # such as "format4"
