"""One-vs-rest on two features of iris, with a plot of the decision regions."""

import argparse

import numpy as np
from sklearn.datasets import load_iris
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from ovx import OneVsRestClassifier


def load_splits():
    """Return the standardized petal features, split into training and test rows."""
    X, y = load_iris(return_X_y=True)
    X = X[:, 2:]
    X[[34, 37]] = 1.5, 0.1  # as in the original UCI file
    X_train, X_test, y_train, y_test = train_test_split(
        X, y, test_size=0.3, random_state=0
    )
    scaler = StandardScaler().fit(X_train)
    return scaler.transform(X_train), scaler.transform(X_test), y_train, y_test


def fit_model(X, y):
    estimator = LogisticRegression(C=1e4, solver="liblinear", random_state=0)
    return OneVsRestClassifier(estimator).fit(X, y)


def plot_decision_regions(model, X, y, path):
    from matplotlib.figure import Figure

    grid = np.mgrid[-2:2:400j, -2:2:400j]
    regions = model.predict(grid.reshape(2, -1).T).reshape(400, 400)
    figure = Figure()
    axes = figure.subplots()
    axes.contourf(*grid, regions, alpha=0.3)
    axes.scatter(*X.T, c=y, edgecolors="black")
    axes.set(xlabel="petal length, standardized", ylabel="petal width, standardized")
    figure.savefig(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plot", nargs="?", default="iris.png", help="output image file")
    path = parser.parse_args().plot
    X_train, X_test, y_train, y_test = load_splits()
    model = fit_model(X_train, y_train)
    print("coef_", model.coef_, "intercept_", model.intercept_, sep="\n")
    print("first test row: scores", model.decision_function(X_test)[0])
    print("first test row: probabilities", model.predict_proba(X_test)[0])
    n_errors = np.sum(model.predict(X_test) != y_test)
    print(f"{n_errors} of {len(y_test)} test rows misclassified")
    plot_decision_regions(model, X_test, y_test, path)
    print("saved the plot to", path)
