"""Threads, memory, and the inspection of estimators."""
