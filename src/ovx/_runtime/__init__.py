"""Execution plans, the executor and the cost model. They are independent of the IR."""
