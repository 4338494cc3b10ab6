"""The kernels of the linear solvers, compiled for each instruction set and float type.

`__init__.pyi` declares the Python interface, and `dispatch.get_solver_module` selects
the compiled module. `ovx._training.linear` has the algorithms that call them.
"""
