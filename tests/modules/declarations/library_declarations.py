"""Run as a script, this lists where hotloop's own `.pxd` files are wrong.

Cython reads both them and the files that they stand for, which are its own and NumPy's. That
shows differences in types, exception specifications and `nogil`, and so in who owns a reference.
What only a header knows becomes assertions for gcc: the values that hotloop gives to constants,
its sizes and offsets, and the prototypes of the functions that it calls.
"""

import re
import subprocess
import sys
import sysconfig
import tempfile
import types
from pathlib import Path

import Cython
import numpy as np
from Cython.Compiler import Errors, Main, Options, PyrexTypes

from hotloop._cython import module

LIBRARY = Path(__file__).parents[3] / "crates/cython/src/library"
INCLUDES = Path(Cython.__file__).with_name("Includes")

#: The module of each of our files. `cython.view` has no `.pxd` file in Cython.
FILES = dict(re.findall(r'^    "([\w.]+)" "(\w+\.pxd)"', (LIBRARY / "mod.rs").read_text(), re.M))
del FILES["cython.view"]

#: The modules that one of ours stands for, besides that of its own name.
ALSO = {
    "cpython": [
        f"cpython.{path.stem}"
        for path in sorted(INCLUDES.glob("cpython/[a-z]*.pxd"))
        if f"cpython.{path.stem}" not in FILES
    ],
    "libc.errno": ["libc.setjmp", "libc.signal", "posix.types"],
    "libc.stdint": ["libc.stddef"],
    "libc.stdio": ["posix.stdio"],
    "libc.stdlib": ["posix.stdlib"],
    "libc.string": ["posix.strings"],
    "libc.time": ["posix.time"],
    "numpy.random": ["numpy.random.bit_generator"],
    "posix.unistd": ["posix.fcntl"],
}

HEADERS = """
    Python.h datetime.h numpy/arrayobject.h numpy/npy_math.h numpy/random/bitgen.h complex.h errno.h
    fcntl.h float.h limits.h math.h omp.h signal.h stddef.h stdint.h stdio.h stdlib.h string.h
    sched.h setjmp.h sys/time.h time.h unistd.h
"""

#: The struct of each class with fields, and C's names for those of them that have others.
STRUCTS = {
    "dtype": ("_PyArray_LegacyDescr", {"itemsize": "elsize"}),
    "ndarray": ("PyArrayObject_fields", {"ndim": "nd", "shape": "dimensions"}),
    "flatiter": (
        "PyArrayIterObject",
        {"_last_axis": "nd_m1", "_last": "dims_m1", "_item": "dataptr"},
    ),
    "broadcast": ("PyArrayMultiIterObject", {}),
}

#: What cannot be compared, and why.
EXEMPT = {
    "array": "its struct is in no header, so the macros' test checks it",
    "arraydescr": "likewise",
    "BitGenerator": "likewise",
    "omp_lock_t": "it is one of Python's locks, and not libgomp's",
    "PyErr_WarnEx": "Cython declares its last parameter narrower than it is",
    "PyMethod_New": "Cython declares Python 2's, which no C compiler accepts",
    "ufunc": "its C API is not declared, and Python's `nin` and `nout` are the same",
    "the size of broadcast.iters": "the header leaves its length open",
    **dict.fromkeys(["int_t", "uint_t", "long_t", "ulong_t"], "NumPy 2 dropped it"),
}

#: Structs of which we declare only the start.
PARTIAL = {"PyTypeObject"}


def without_code(text):
    """One of our files as mere declarations, which cimport from the others."""
    text = re.sub(r"^from ([\w.]+) ", lambda it: f"from {renamed(it[1])} ", text, flags=re.M)
    text = re.sub(r"^cdef const (.*?) = .*", r"cdef \1", text, flags=re.M)
    # Only Cython's own `Py_buffer` may have an object among its fields.
    text = text.replace("    object obj\n", "    PyObject *_obj\n")
    text = re.sub(r" *ctypedef class .* as _Type:\n.*\n", "", text).replace(
        "(_Type, _Type)", "(type, type)"
    )
    text = re.sub(r"(ctypedef class [\w.]+\.(\w+)):", r"\1 [object \2]:", text)
    return re.sub(r"^(( *)cdef inline [^:]*:\n)(\2 +.*\n)+", r"\1\2    pass\n", text, flags=re.M)


def renamed(name):
    return "ours_" + name.replace(".", "_")


def read_scopes(folder):
    """For each of our modules, Cython's entries for it and for the modules that it stands for."""
    for name, file in FILES.items():
        (folder / f"{renamed(name)}.pxd").write_text(without_code((LIBRARY / file).read_text()))
    Errors.init_thread()
    Errors.open_listing_file(None)
    Errors.LEVEL = 3  # No warning that `IF` is deprecated.
    options = Options.CompilationOptions(
        Options.default_options,
        include_path=[str(folder), str(Path(np.__file__).parent.parent)],
        language_level=3,
        compile_time_env={"_PyObject_WORDS": object.__basicsize__ // 8},
    )
    context = Main.Context.from_options(options)
    for name in FILES:
        ours, theirs = context.find_module(renamed(name)), {}
        for other in [name, *ALSO.get(name, [])]:
            theirs |= context.find_module(other).entries
        declared = {key: entry for key, entry in ours.entries.items() if entry.pos}
        yield name, {key: it for key, it in declared.items() if key[0] != "_"}, theirs
    assert Errors.get_errors_count() == 0


def plain(ty):
    """Without qualifiers and typedefs, but for those that a header defines."""
    while True:
        if ty.is_cv_qualified:
            ty = ty.cv_base_type
        elif ty.is_typedef and not is_from_header(ty):
            ty = ty.typedef_base_type
        else:
            return ty


def is_from_header(ty):
    is_number = (ty.is_int or ty.is_float) and not ty.is_enum
    return is_number and ty.typedef_is_external and not ty.typedef_cname.startswith("__Pyx")


def in_c(ty):
    """A C type that is passed in the same way."""
    ty = plain(ty)
    if ty.is_complex:
        return f"{in_c(ty.real_type)} _Complex"
    if ty.is_enum:
        return "int"
    return ty.empty_declaration_code() if ty.is_numeric or ty.is_void else "void *"


def kind_of(ty):
    """What decides how a value converts to an object and back, apart from its size."""
    ty = plain(ty).resolve()
    if ty.is_pyobject:
        return ty.name
    if ty.is_ptr or ty.is_array:
        return "a string" if ty.is_string else "a pointer"
    if isinstance(ty, PyrexTypes.CBIntType):
        return "bint"
    kinds = ["unicode_char", "int", "enum", "float", "complex", "void", "struct_or_union"]
    return next(kind for kind in kinds if getattr(ty, f"is_{kind}")).replace("enum", "int")


def exceptions_of(function):
    if function.return_type.is_pyobject:
        return "an object or NULL"
    if function.exception_value is None:
        return "except *" if function.exception_check else "noexcept"
    value = re.sub(r"\(\([^()]*\)|[()]|\.0$", "", str(function.exception_value))
    return f"except{'?' * bool(function.exception_check)} {value}"


class Checker:
    def __init__(self):
        self.problems = []
        #: Lines of C, by the problem that there is if one does not compile, or prints its number.
        self.assertions = {}
        #: What to ask hotloop: a name, an expression in Cython, and the same in C.
        self.questions = []
        self.variables = []

    def require(self, problem, condition):
        self.assertions[problem] = f'if (!({condition})) printf("%d\\n", __LINE__);'

    def compare_types(self, name, ours, theirs):
        # Cython gives `long double` to macros that take any number, or are doubles.
        if any(word in str(theirs) for word in ("long double", "omp_lock_t")):
            return
        if ours.is_array and theirs.is_struct:
            self.require(
                f"{name} has another size",
                f"sizeof({name}) == sizeof({ours.resolve().empty_declaration_code()})",
            )
        elif ours.is_numeric and theirs.is_struct and not theirs.scope.entries:
            # Cython can do nothing with it but pass it on.
            same = f"sizeof({in_c(ours)}) == sizeof({theirs.empty_declaration_code()})"
            self.require(f"{name} has another size", same)
        elif kind_of(ours) != kind_of(theirs):
            self.problems.append(f"{name} is {kind_of(ours)}, and in Cython {kind_of(theirs)}")
        elif ours.is_numeric and not theirs.resolve().is_enum:
            a, b = in_c(ours), in_c(theirs)
            same = f"sizeof({a}) == sizeof({b})"
            same += f" && (({a})-1 < 0) == (({b})-1 < 0)" if ours.is_int else ""
            self.require(f"{name} is {a}, and in Cython {b}", same)
        elif ours.is_ptr and theirs.is_ptr:
            a, b = plain(ours).base_type, plain(theirs).base_type
            if a.is_numeric and b.is_numeric:
                self.compare_types(f"the target of {name}", a, b)
            elif a.is_cfunction and b.is_cfunction:
                self.compare_functions(f"the target of {name}", a, b, is_callback=True)

    def compare_functions(self, name, ours, theirs, is_callback=False):
        self.compare_types(f"the result of {name}", ours.return_type, theirs.return_type)
        if (len(ours.args), ours.has_varargs) != (len(theirs.args), theirs.has_varargs):
            self.problems.append(f"{name} has {len(theirs.args)} parameters in Cython")
        for number, (a, b) in enumerate(zip(ours.args, theirs.args, strict=False), 1):
            self.compare_types(f"parameter {number} of {name}", a.type, b.type)
        if (a := exceptions_of(ours)) != (b := exceptions_of(theirs)):
            self.problems.append(f"{name} is `{a}`, and in Cython `{b}`")
        # We may allow more than Cython does, which for a callback means asking for less.
        laxer, stricter = (theirs, ours) if is_callback else (ours, theirs)
        if stricter.nogil and not laxer.nogil:
            self.problems.append(f"{name} differs from Cython's in `nogil`")

    def check_symbol(self, name, entry):
        """A function or a variable of a library, or of NumPy's table."""
        symbol = entry.cname
        if symbol.startswith("numpy."):
            table = Path(np.get_include(), "numpy/__multiarray_api.h").read_text()
            index = re.search(rf"#define {name}\b[^#]*?PyArray_API\[(\d+)\]", table)
            if not index or symbol != f"numpy.{index[1]}":
                self.problems.append(f"{name} is not entry {symbol} of NumPy's table")
            symbol = name
        if entry.type.is_cfunction and not symbol.startswith("hotloop_"):
            parameters = [in_c(it.type) for it in entry.type.args] + [
                "..."
            ] * entry.type.has_varargs
            pointer = f"{in_c(entry.type.return_type)} (*)({', '.join(parameters) or 'void'})"
            self.assertions[f"{name} is not `{pointer}` in C"] = f"(void)({pointer}){symbol};"
        elif entry.type.is_numeric:
            self.require(
                f"{name} has another size", f"sizeof({symbol}) == sizeof({in_c(entry.type)})"
            )

    def check_fields(self, name, ours, theirs, written):
        """`written` is the type as a module of ours names it."""
        is_class = ours.is_extension_type
        tag = "struct " * (name in ("timespec", "timeval", "tm"))
        struct, c_names = STRUCTS.get(name, (tag + name, {}))
        self.variables.append(f"cdef {written} {'*' * (not is_class)}a_{name}")
        for field, entry in ours.scope.entries.items():
            other = theirs and theirs.scope and theirs.scope.entries.get(field)
            if other:
                self.compare_types(f"{name}.{field}", entry.type, other.type)
            is_padding = field[0] == "_" and not is_class
            if not (entry.type.is_pyobject or entry.is_cproperty or is_padding):
                own, c_name = f"a_{name}.{field}", c_names.get(field, field.lstrip("_"))
                offset = f"<char *>&{own} - <char *><void *>a_{name}"
                self.questions += [
                    (f"the offset of {name}.{field}", offset, f"offsetof({struct}, {c_name})"),
                    (
                        f"the size of {name}.{field}",
                        f"sizeof({own})",
                        f"sizeof(({struct}){{}}.{c_name})",
                    ),
                ]
        if ours.scope.entries and not is_class and name not in PARTIAL:
            self.questions.append(
                (f"the size of {name}", f"sizeof({written})", f"sizeof({struct})")
            )

    def check_entry(self, name, ours, theirs, written):
        ty = ours.type
        if theirs and (ours.is_type, ty.is_cfunction) != (theirs.is_type, theirs.type.is_cfunction):
            self.problems.append(f"{name} is another kind of thing in Cython")
        elif ty.is_cfunction:
            if theirs:
                self.compare_functions(name, ty, theirs.type)
            if ours.visibility == "extern":
                self.check_symbol(name, ours)
        elif not ours.is_type and ours.visibility == "extern":
            self.check_symbol(name, ours)
        elif not ours.is_type:
            # Some of Cython's files give a constant their own name for it.
            c_name = theirs.cname if theirs and "__pyx" not in theirs.cname else name
            self.questions.append((f"the value of {name}", written, c_name))
            if theirs and not theirs.type.is_enum:
                self.compare_types(name, ty, theirs.type)
            elif not ty.is_enum:
                self.questions.append(
                    (f"the size of {name}", f"sizeof({written})", f"sizeof({c_name})")
                )
        elif ty.is_struct_or_union or ty.is_extension_type:
            if ty.is_extension_type and theirs:
                # Python's attribute of the same name would stand in for it, and have another type.
                members = [it for it in theirs.type.scope.entries if it not in ty.scope.entries]
                self.problems += [f"{name}.{it} is not declared" for it in members]
            if ty.scope and ty.scope.entries:
                self.check_fields(name, ty, theirs and theirs.type.resolve(), written)
        elif theirs and not ty.is_enum:
            self.compare_types(name, ty, theirs.type)
        elif ty.is_numeric and not ty.is_enum:
            self.require(f"{name} has another size", f"sizeof({name}) == sizeof({in_c(ty)})")

    def ask_hotloop(self, folder):
        self.questions = [it for it in self.questions if it[0] not in EXEMPT]
        lines = ["# cython: nonecheck=False", *(f"cimport {it} as {renamed(it)}" for it in FILES)]
        lines += [*self.variables, "answers = []"]
        lines += [f"answers.append({expression})" for _, expression, _ in self.questions]
        (folder / "questions.pyx").write_text("\n".join(lines))
        built = module.build(folder / "questions.pyx", "questions", module.Options(tier="baseline"))
        module.execute(built.data, loaded := types.ModuleType("questions"))
        for (name, _, c), answer in zip(self.questions, loaded.answers, strict=True):
            if isinstance(answer, float):
                literal = answer.hex().replace("inf", "HUGE_VAL")
                condition = f"({c}) != ({c})" if answer != answer else f"({c}) == {literal}"
            else:
                condition = f"(__int128)({c}) == {'-' * (answer < 0)}(__int128){abs(answer)}u"
            self.require(f"{name} is not {answer} in C", condition)

    def ask_gcc(self, folder):
        lines = ["#define NPY_TARGET_VERSION NPY_2_0_API_VERSION"]
        lines += [*(f"#include <{header}>" for header in HEADERS.split()), "int main(void) {"]
        lines += ['#line 1 "assertions"', *self.assertions.values(), "}"]
        includes = [f"-I{sysconfig.get_path('include')}", f"-I{np.get_include()}"]
        flags = ["-Werror=cast-function-type", "-ftrack-macro-expansion=0", "-DNO_IMPORT_ARRAY"]
        flags += ["-DPY_ARRAY_UNIQUE_SYMBOL=unused", "-o", folder / "assertions"]
        command = ["gcc", *flags, *includes, "-xc", "-"]
        done = subprocess.run(command, input="\n".join(lines), capture_output=True, text=True)
        errors = dict(re.findall(r"^assertions:(\d+):\d+: error: (.*)", done.stderr, re.M))
        if not errors:
            assert done.returncode == 0, done.stderr
            printed = subprocess.check_output([folder / "assertions"], text=True)
            errors = dict.fromkeys(printed.split(), "says gcc")
        problems = list(self.assertions)
        self.problems += [f"{problems[int(line) - 1]} ({why})" for line, why in errors.items()]


def check():
    """Return the problems, and how many declarations were looked at."""
    checker, count = Checker(), 0
    with tempfile.TemporaryDirectory() as folder:
        for name, ours, theirs in read_scopes(Path(folder)):
            for key, entry in ours.items():
                is_cimported = entry.scope.qualified_name != renamed(name)
                if key not in EXEMPT and (key in theirs or not is_cimported):
                    checker.check_entry(key, entry, theirs.get(key), f"{renamed(name)}.{key}")
                    count += 1
        checker.ask_hotloop(Path(folder))
        checker.ask_gcc(Path(folder))
    return checker.problems, count


if __name__ == "__main__":
    problems, count = check()
    print(*problems, f"{len(problems)} problems in {count} declarations", sep="\n")
    sys.exit(bool(problems))
