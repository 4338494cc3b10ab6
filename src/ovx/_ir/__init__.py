"""The intermediate representation of a model: a graph of operators.

    Source -> PythonTransform -> TextVectorize -> Input -> Scale -> Linear -> ArgMax
    |------------- containers -------------------|------- matrices --------| result

- `node`: `Operator` and `Node`, the traversal of a graph, and its rewriting.
- `operators/`: the node operations. Each operator lowers itself to kernel stages.
- `scores`, `calibration` and `outputs`: the subgraphs that importers assemble.
- `graph`: `Graph`, the outputs of one classifier together with its input.

This package does not depend on estimator training or on fitted attributes.
"""
