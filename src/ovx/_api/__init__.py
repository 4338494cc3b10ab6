"""The public functions, which take fitted models or user-supplied scores."""
