"""The expression for each of LLVM's operations on numbers. On vectors it serves for each lane.

`operation` is the prelude's way to an instruction of hotloop's IR, which neither widens nor checks.
"""

from __future__ import annotations

from typing import Any

from hotloop._functions.lowlevel.representation import BIT, size_of
from hotloop._functions.lowlevel.writer import name_of
from hotloop._hotloop import CompileError

# In a template, `{a}`, `{b}` and `{c}` are the operands, and `{ua}` and `{ub}` the first two as
# unsigned. `{T}` is the dtype of the result, `{U}` its unsigned twin, and `{bits}` its width.


def _direct(**names: str) -> dict[str, str]:
    return {
        theirs.rstrip("_"): f"operation('{ours}', {{a}}, {{b}})" for theirs, ours in names.items()
    }


def _unsigned(**names: str) -> dict[str, str]:
    return {theirs: f"{{T}}(operation('{ours}', {{ua}}, {{ub}}))" for theirs, ours in names.items()}


INSTRUCTIONS = {
    **_direct(add="add", sub="sub", mul="mul", sdiv="div", srem="rem", shl="shl", ashr="shr"),
    **_direct(and_="and", or_="or", xor="xor", fadd="add", fsub="sub", fmul="mul", fdiv="div"),
    **_unsigned(udiv="div", urem="rem", lshr="shr"),
    "fneg": "operation('neg', {a})",
    "frem": "{T}(np.fmod({a}, {b}))",
    "select": "({b} if {a} else {c})",
    **dict.fromkeys(["trunc", "sext", "fpext", "fptrunc", "sitofp", "fptosi"], "{T}({a})"),
    **dict.fromkeys(["zext", "uitofp"], "{T}({ua})"),
    "fptoui": "{T}({U}({a}))",
    "bitcast": "bitcast({a}, {T})",
}

#: These differ when a single bit is converted: its signed value is 0 or -1.
_FROM_BIT = dict.fromkeys(["sext", "sitofp"], "{T}(-int64({a}))")
_TO_BIT = {"trunc": "({a} & 1 != 0)"}

_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_OPPOSITES = {"lt": ">=", "le": ">", "gt": "<=", "ge": "<"}

INTEGER_COMPARISONS = {
    **{name: f"({{a}} {sign} {{b}})" for name, sign in _RELATIONS.items()},
    **{f"s{name}": f"({{a}} {sign} {{b}})" for name, sign in _RELATIONS.items()},
    **{f"u{name}": f"({{ua}} {sign} {{ub}})" for name, sign in _RELATIONS.items()},
}

#: A name starts with `o` if a NaN makes it false, and with `u` if that makes it true.
FLOAT_COMPARISONS = {
    **{f"o{name}": f"({{a}} {sign} {{b}})" for name, sign in _RELATIONS.items()},
    **{f"u{name}": f"(not {{a}} {sign} {{b}})" for name, sign in _OPPOSITES.items()},
    "one": "(({a} < {b}) | ({a} > {b}))",
    "une": "({a} != {b})",
    "ueq": "(not ({a} < {b}) | ({a} > {b}))",
    "ord": "(({a} == {a}) & ({b} == {b}))",
    "uno": "(({a} != {a}) | ({b} != {b}))",
    "true": "True",
    "false": "False",
}

_UNARY = {
    **{"ctpop": "popcount", "ctlz": "leading_zeros", "cttz": "trailing_zeros"},
    **{"bswap": "swap_bytes", "bitreverse": "reverse_bits", "abs": "abs", "fabs": "abs"},
    **{"sqrt": "sqrt", "floor": "floor", "ceil": "ceil", "trunc": "trunc"},
    **dict.fromkeys(["rint", "nearbyint", "roundeven"], "rint"),
}
_MATH = ["sin", "cos", "tan", "exp", "exp2", "log", "log2", "log10"]
_COUNT = "({U}({c}) & {U}({bits} - 1))"
_FUNNEL = "{T}(operation('shl', {ua}, {U}(%s)) | operation('shr', {ub}, {U}(%s)))"


def _dot_of_bytes() -> str:
    """Each lane adds four products of an unsigned byte of `b` with a signed one of `c`."""
    terms = [
        f"operation('mul', int32(uint8(operation('shr', {{b}}, int32({shift})))), "
        f"int32(int8(operation('shr', {{c}}, int32({shift})))))"
        for shift in range(0, 32, 8)
    ]
    return f"int32({{a}} + {' + '.join(terms)})"


#: By their names, without `llvm.` and the suffixes that give their types.
INTRINSICS = {
    **{theirs: f"operation('{ours}', {{a}})" for theirs, ours in _UNARY.items()},
    **{name: f"{{T}}(np.{name}({{a}}))" for name in _MATH},
    **_direct(copysign="copysign"),
    **dict.fromkeys(["fma", "fmuladd"], "fma({a}, {b}, {c})"),
    **{"pow": "{T}(np.power({a}, {b}))", "expect": "{a}"},
    **{"minnum": "np.fmin({a}, {b})", "maxnum": "np.fmax({a}, {b})"},
    **{"smin": "min({a}, {b})", "smax": "max({a}, {b})"},
    **{"umin": "{T}(min({ua}, {ub}))", "umax": "{T}(max({ua}, {ub}))"},
    "fshl": _FUNNEL % (_COUNT, f"{{bits}} - {_COUNT}"),
    "fshr": _FUNNEL % (f"{{bits}} - {_COUNT}", _COUNT),
    "x86.avx512.vpdpbusd": _dot_of_bytes(),
}

#: The operation, and whether it has overflowed. In the second, `{c}` is the wrapped result.
WITH_OVERFLOW = {
    "sadd": ("add", "((({a} ^ {c}) & ({b} ^ {c})) < 0)"),
    "ssub": ("sub", "((({a} ^ {b}) & ({a} ^ {c})) < 0)"),
    "smul": ("mul", "(operation('mul_high', {a}, {b}) != {c} >> ({bits} - 1))"),
    "uadd": ("add", "({U}({c}) < {ua})"),
    "usub": ("sub", "({ua} < {ub})"),
    "umul": ("mul", "(operation('mul_high', {ua}, {ub}) != 0)"),
}

#: The step of each `llvm.vector.reduce`.
REDUCTIONS = {
    **{name: INSTRUCTIONS[name] for name in ("add", "mul", "and", "or", "xor", "fadd", "fmul")},
    **{name: INTRINSICS[name] for name in ("smin", "smax", "umin", "umax")},
    **{"fmin": INTRINSICS["minnum"], "fmax": INTRINSICS["maxnum"]},
}

#: The name that the prelude's `atomic` has for each, and whether it works on unsigned numbers.
ATOMICS = {
    **{name: (name, False) for name in ("add", "and", "or", "xor", "min", "max")},
    **{"umin": ("min", True), "umax": ("max", True), "xchg": ("exchange", False)},
    "fadd": ("add", False),
}


def instruction(name: str, operand: Any, result: Any) -> str:
    special = _FROM_BIT if operand == BIT else _TO_BIT if result == BIT else {}
    return str(look_up(INSTRUCTIONS | special, name, f"the instruction {name}"))


def look_up(table: dict[str, Any], name: str, what: str) -> Any:
    if name not in table:
        raise CompileError(f"hotloop does not have {what}")
    return table[name]


def expression(template: str, operands: list[str], first: Any, result: Any) -> str:
    """`first` is the type of the first operand."""
    fields = dict(zip("abc", operands, strict=False))
    fields |= {f"u{name}": f"{unsigned(first)}({it})" for name, it in fields.items()}
    return template.format(
        **fields, T=name_of(result), U=unsigned(result), bits=8 * size_of(result)
    )


def unsigned(scalar: Any) -> str:
    return "bool" if scalar == BIT else f"uint{8 * size_of(scalar)}"
