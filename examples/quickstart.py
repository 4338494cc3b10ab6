"""Fit and predict on scikit-learn's digits, and time ovx against scikit-learn."""

from time import sleep
from timeit import repeat

import numpy as np
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split

import ovx

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X / 16, y, random_state=0)
X_batch = np.tile(X_test, (100, 1))


def time_predict(model):
    sleep(0.5)  # BLAS threads keep spinning after a call, and would occupy the cores
    return min(repeat(lambda: model.predict(X_batch), number=1, repeat=5))


for meta_estimator in (ovx.OneVsRestClassifier, ovx.OneVsOneClassifier):
    model = meta_estimator(LogisticRegression()).fit(X_train, y_train)
    sklearn_model = ovx.to_sklearn(model)
    is_equal = np.array_equal(model.predict(X_test), sklearn_model.predict(X_test))
    speedup = time_predict(sklearn_model) / time_predict(model)
    print(f"{meta_estimator.__name__}: {ovx.describe(model)}")
    print(
        f"  accuracy {model.score(X_test, y_test):.3f}; same labels as scikit-learn: "
        f"{is_equal}; {speedup:.0f}x as fast"
    )
