"""Baselines: the fastest alternatives to ovx that a user could run."""
