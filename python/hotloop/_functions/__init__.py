"""Python functions compiled as Numba compiles them: the half that runs in the interpreter.

Decorating a function only makes a `dispatcher.Dispatcher` and a `definition.Definition`. Its source
is found (`source`), and the compiler's questions answered (`host`), when it is first called.
"""
