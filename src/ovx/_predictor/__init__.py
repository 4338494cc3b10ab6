"""Graph optimization, execution and serialization.

- `passes/`: the rewrites of a graph.
- `compiled_model`: a graph with its classes, and its cached plans.
- `predictor`: the public `Predictor`, which wraps a compiled model.
- `serialization`: the serialization format.
"""
