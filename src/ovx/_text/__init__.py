"""Vectorizing text into sparse rows of term counts or TF-IDF weights.

`analyzer_config` configures the kernel's tokenization, and `analyzer_plan` determines
which of a vectorizer's parameters require Python. `term_counting` runs the kernel on
threads, against a fitted vocabulary (`vocabulary_cache`) or an incrementally built one
(`vocabulary_fit`). `ovx._inputs.text` reads the documents.
"""
