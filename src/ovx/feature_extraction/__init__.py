"""A replacement for the text module of `sklearn.feature_extraction`."""

from ovx.feature_extraction import text

__all__ = ["text"]
