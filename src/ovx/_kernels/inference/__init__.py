"""The inference kernels, compiled for each instruction set and float type.

A graph of stages computes scores one tile of rows at a time, and a sink writes each
tile to the output while it is still in cache::

    input stage -> model stage -> activation stages -> sink
                       ^                 |
                       '-- ComputedInputStage

`__init__.pyi` declares the Python interface, `../simd/stage.pxi` states the contract
between stages, and `dispatch.get_kernel_module` selects the compiled module.
"""
