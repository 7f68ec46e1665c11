"""Numba's modules, and which of hotloop's objects each of their names means.

To give a module more members, or to add a module, add a row. A public name of `hotloop`,
`hotloop.types`, `hotloop.typed`, `hotloop.extending` or `hotloop.errors` needs none.
"""

from __future__ import annotations

import importlib
from types import ModuleType
from typing import Any

#: In place of names: all the public ones of the home.
ALL = "*"
#: In place of names: the module is its home, so an assignment to a member reaches hotloop.
ITSELF = "="

_CALLABLE = "hotloop.as_numba._callable"
_CUDA = "hotloop.as_numba._cuda"
_DISPATCHER = "hotloop._functions.dispatcher"
_MEMBERS = "hotloop.as_numba._members"
_MODELS = "hotloop._functions.classes.models"
_PICKLES = "hotloop.as_numba._pickles"
_THREADS = "get_num_threads get_thread_id get_parallel_chunksize set_parallel_chunksize"
_BELOW_TYPES = "abstract common containers function_type functions misc npytypes scalars"
_TYPE_MODULES = " ".join(
    package + module
    for package in ["types", "core.types"]
    for module in ["", *(f".{name}" for name in _BELOW_TYPES.split())]
)

#: Modules below `numba`, the module in which their members are, and the members. `theirs=ours`
#: renames one. Where two rows have a name, the later one counts.
_ROWS = [
    ("", "hotloop.types", ALL),
    ("", "hotloop.errors", ALL),
    ("", "hotloop", ALL),
    ("", _MEMBERS, "__version__ version_info threading_layer"),
    ("", _CALLABLE, "set_num_threads"),
    ("config core.config", "hotloop.config", ITSELF),
    # Decorators
    ("core.decorators", "hotloop", "cfunc jit jit_module njit"),
    ("core.dispatcher", _DISPATCHER, "Dispatcher"),
    ("core.registry", _DISPATCHER, "CPUDispatcher=Dispatcher"),
    ("core.ccallback", "hotloop._functions.foreign", "CFunc"),
    ("misc.special", "hotloop", "literal_unroll literally pndindex prange typeof"),
    ("stencils.stencil", "hotloop", "stencil"),
    ("stencils.stencil", "hotloop._functions.stencils", "StencilFunc=Stencil"),
    ("cpython.unsafe.tuple", "hotloop.extending", "tuple_setitem"),
    ("np.unsafe.ndarray", "hotloop.extending", "to_fixed_tuple"),
    ("extending core.extending", "hotloop.extending", ALL),
    ("experimental", "hotloop.experimental", ALL),
    ("experimental.structref", "hotloop.experimental.structref", ALL),
    ("core.cgutils", "hotloop._functions.lowlevel.cgutils", ALL),
    ("core.imputils", "hotloop._functions.lowlevel.imputils", ALL),
    ("np.arrayobj", "hotloop._functions.lowlevel.arrayobj", "basic_indexing make_array"),
    ("np.arrayobj", "hotloop._functions.lowlevel.arrayobj", "normalize_indices"),
    ("core.typing.arraydecl", "hotloop._functions.lowlevel.arrayobj", "get_array_index_type"),
    ("cpython.unsafe.numbers", "hotloop._functions.lowlevel.bits", "leading_zeros trailing_zeros"),
    ("errors core.errors", "hotloop.errors", ALL),
    ("core.caching", "hotloop.as_numba._caching", ALL),
    ("core.registry", "hotloop.as_numba._typing_context", "cpu_target"),
    # Data models
    ("core.datamodel.models", _MODELS, "OpaqueModel StructModel"),
    ("core.datamodel core.datamodel.registry", _MODELS, "register_default=register_model"),
    ("core.pythonapi", _MODELS, "NativeValue box unbox"),
    ("core.imputils", _MODELS, "lower_builtin lower_constant"),
    ("core.imputils", "hotloop.extending", "lower_getattr lower_setattr"),
    ("core.typing.templates", "hotloop.extending", "AttributeTemplate infer_getattr"),
    ("core.boxing", _MEMBERS, "box_array=box_value unbox_array=unbox_value"),
    ("core.typing.typeof", _MODELS, "typeof_impl"),
    ("core.typing.asnumbatype", "hotloop._functions.classes.hints", "as_numba_type"),
    # Types
    (_TYPE_MODULES, "hotloop.as_numba._types", ALL),
    (_TYPE_MODULES, "hotloop.types", ALL),
    ("core.typing core.typing.templates", "hotloop.types", "Signature"),
    ("core.typing core.typing.templates", _MEMBERS, "signature"),
    ("core.typing.typeof", "hotloop", "typeof"),
    ("core.sigutils", _MEMBERS, "is_signature normalize_signature"),
    ("typed typed.typeddict typed.typedlist", "hotloop.typed", ALL),
    ("typed.typedobjectutils", _CALLABLE, "_nonoptional=nonoptional"),
    # NumPy
    ("np.numpy_support", "hotloop", "carray farray"),
    ("np.numpy_support", "hotloop.types", "as_dtype from_dtype"),
    ("np.numpy_support", _MEMBERS, "is_nonelike map_layout numpy_version type_can_asarray"),
    ("np.types np.types.datetime", "hotloop.types", "NPDatetime NPTimedelta"),
    ("np.extensions", _CALLABLE, "cross2d"),
    ("np.linalg", "hotloop.as_numba._lapack", "_LAPACK=Lapack"),
    ("np.ufunc np.ufunc.decorators", "hotloop", "guvectorize vectorize"),
    ("np.ufunc.dufunc", "hotloop._vectorize", "DUFunc=Vectorized"),
    ("np.ufunc.gufunc", "hotloop._vectorize", "GUFunc=Generalized"),
    # Threads. Libraries import a threading layer's module to learn whether Numba has that layer.
    ("np.ufunc np.ufunc.parallel", "hotloop", _THREADS),
    ("np.ufunc np.ufunc.parallel", _MEMBERS, "threading_layer"),
    ("np.ufunc np.ufunc.parallel", _CALLABLE, "set_num_threads"),
    ("np.ufunc.parallel", _MEMBERS, "_launch_threads=launch_threads"),
    ("np.ufunc.tbbpool np.ufunc.workqueue", "hotloop", "get_num_threads get_thread_id"),
    # CUDA
    ("cuda", _CUDA, ALL),
    ("cuda.cudadrv.devicearray", _CUDA, "DeviceNDArray DeviceNDArrayBase=DeviceNDArray"),
    ("cuda.cudadrv.devices", _CUDA, "gpus"),
    ("cuda.cudadrv.driver", _CUDA, "CudaAPIError CudaSupportError"),
    ("cuda.cudadrv.driver", _CUDA, "_raise_driver_not_found=refuse"),
    ("cuda.cudadrv.error", _CUDA, "CudaSupportError"),
    # What Numba's pickles name
    ("core.serialize", _PICKLES, "custom_rebuild=rebuild _unpickle__CustomPickled=load"),
    ("core.types.abstract", _PICKLES, "_type_reconstructor=rebuild_type"),
    ("core.types.containers", _PICKLES, "UnionType"),
]

#: Packages of Numba's that the table may lack altogether, and that get the error about internals.
INTERNAL = frozenset(f"numba.{name}" for name in ["cpython", "parfors", "pycc", "tests"])


class Row:
    """Some members of one module."""

    def __init__(self, home: str, names: str) -> None:
        self.home, self.names = home, names
        pairs = [] if names in (ALL, ITSELF) else [name.split("=") for name in names.split()]
        self._ours = {pair[0]: pair[-1] for pair in pairs}

    def members(self) -> list[str]:
        if self.names != ALL:
            return list(self._ours)
        return _public_names(importlib.import_module(self.home))

    def find(self, name: str) -> tuple[Any] | None:
        """Return a tuple of the member that has this name, if the row has one."""
        if (name.startswith("_") and name not in self._ours) or name not in self.members():
            return None
        return (getattr(importlib.import_module(self.home), self._ours.get(name, name)),)


def _public_names(module: ModuleType) -> list[str]:
    names = vars(module).get("__all__", vars(module))
    return [name for name in names if not name.startswith("_") and name != "annotations"]


def _by_module() -> dict[str, list[Row]]:
    modules: dict[str, list[Row]] = {}
    for below, home, names in _ROWS:
        for name in [f"numba.{it}" for it in below.split()] or ["numba"]:
            modules.setdefault(name, []).append(Row(home, names))
            while name := name.rpartition(".")[0]:
                modules.setdefault(name, [])
    return modules


#: The rows of each module, by its full name. A package that only holds others has none.
MODULES = _by_module()
