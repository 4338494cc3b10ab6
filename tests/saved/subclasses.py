"""Classes of a user's, which the saved files name."""

from sklearn.linear_model import LogisticRegression

import ovx


class OwnStateClassifier(ovx.OneVsRestClassifier):
    """Saves all of its attributes, private ones included."""

    def __getstate__(self):
        return vars(self)


class OwnStateAndLoaderClassifier(OwnStateClassifier):
    def __setstate__(self, state):
        vars(self).update(state)


class OwnLoaderClassifier(ovx.OneVsRestClassifier):
    def __setstate__(self, state):
        vars(self).update(state)


class ShiftedThresholdClassifier(LogisticRegression):
    def predict(self, X):
        return (self.decision_function(X) > 0.7).astype(int)
