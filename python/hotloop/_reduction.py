"""`ReductionKernel`."""

from __future__ import annotations

from collections.abc import Iterable

from hotloop._kernel import Kernel, compiler_options, text, texts


class ReductionKernel(Kernel):
    """C expressions that map each element, combine the results along axes, and finish them.

    The arguments are those of CuPy's class. A call takes
    ``(*inputs, *outputs, out=None, axis=None, keepdims=False)`` and returns the first output. The
    order of combination depends on the shape alone, never on layout, threads or vector width.

    >>> norm = ReductionKernel("T x", "T y", "x * x", "a + b", "y = sqrt(a)", "0", "norm")
    """

    __module__ = "hotloop"
    _reduces = True

    def __init__(
        self,
        in_params: str,
        out_params: str,
        map_expr: str,
        reduce_expr: str,
        post_map_expr: str,
        identity: str | float | None,
        name: str = "reduce_kernel",
        reduce_type: str | None = None,
        reduce_dims: bool = True,
        preamble: str = "",
        options: Iterable[str] = (),
    ) -> None:
        options = compiler_options(options)
        self._define_reduction(
            text("name", name),
            texts(in_params=in_params, out_params=out_params),
            texts(
                map_expr=map_expr,
                reduce_expr=reduce_expr,
                post_map_expr=post_map_expr,
                preamble=preamble,
            ),
            options,
            [_literal(identity), None if reduce_type is None else text("reduce_type", reduce_type)],
        )
        self.name = self.__name__ = name
        self.map_expr, self.reduce_expr, self.post_map_expr = map_expr, reduce_expr, post_map_expr
        self.identity, self.reduce_type = identity, reduce_type
        self.reduce_dims, self.preamble, self.options = reduce_dims, preamble, options
        first = in_params, out_params, map_expr, reduce_expr, post_map_expr, identity
        self._recipe = ReductionKernel, (*first, name, reduce_type, reduce_dims, preamble, options)


def _literal(identity: str | float | None) -> str | None:
    """Return the identity as C text. As in CuPy, it may be given as a number."""
    if identity is None or isinstance(identity, str):
        return identity
    return str(identity).lower().replace("inf", "INFINITY").replace("nan", "NAN")
