"""`ElementwiseKernel`, which with core dimensions is a generalised ufunc."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from hotloop._kernel import Arguments, Kernel, Keywords, compiler_options, text, texts


class ElementwiseKernel(Kernel):
    """A C snippet that runs once for each element of its broadcast arguments.

    The arguments are those of CuPy's class. Nothing is compiled until the first call, which takes
    ``(*inputs, *outputs, out=None, size=-1)``, and ``axis=``, ``axes=`` and ``keepdims=`` where
    parameters have core dimensions.

    >>> squared_difference = ElementwiseKernel("T x, T y", "T z", "z = (x - y) * (x - y)")
    """

    __module__ = "hotloop"

    def __init__(
        self,
        in_params: str,
        out_params: str,
        operation: str,
        name: str = "kernel",
        reduce_dims: bool = True,
        preamble: str = "",
        no_return: bool = False,
        return_tuple: bool = False,
        loop_prep: str = "",
        after_loop: str = "",
        options: Iterable[str] = (),
    ) -> None:
        options = compiler_options(options)
        self._define_elementwise(
            text("name", name),
            texts(in_params=in_params, out_params=out_params),
            texts(
                operation=operation, preamble=preamble, loop_prep=loop_prep, after_loop=after_loop
            ),
            options,
            [bool(reduce_dims), bool(no_return), bool(return_tuple)],
        )
        self.name = self.__name__ = name
        self.operation, self.preamble = operation, preamble
        self.reduce_dims, self.no_return, self.return_tuple = reduce_dims, no_return, return_tuple
        first = in_params, out_params, operation, name, reduce_dims, preamble
        rest = no_return, return_tuple, loop_prep, after_loop, options
        self._recipe = ElementwiseKernel, (*first, *rest)

    def _adapt(
        self, args: Arguments, kwargs: Keywords
    ) -> tuple[Arguments, Keywords, Callable[[Any], Any]]:
        from hotloop import _axes

        return _axes.adapt(self, args, kwargs)
