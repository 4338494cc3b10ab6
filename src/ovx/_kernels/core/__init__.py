"""Scalar building blocks that the other extensions cimport."""
