"""A suite is a module whose `iter_cases(datasets, is_selected)` yields `Case` objects.

`datasets` maps names to the datasets loaded from `--data`, and may be empty. A suite
calls `is_selected(group, name)` before any expensive setup of a case.
"""
