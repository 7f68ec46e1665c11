"""CuPy's functions beside the NumPy or SciPy functions of the same names."""

from __future__ import annotations

import copy
import importlib
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np
import scipy.fft
import scipy.linalg
import scipy.ndimage
import scipy.signal
import scipy.sparse
import scipy.special

from conformance.fake_cupy import to_device
from conformance.ledger import Check

_random = np.random.default_rng(0)

_MODES = "reflect", "constant", "nearest", "mirror", "wrap"
_WINDOWS = """triang parzen bohman blackman nuttall blackmanharris flattop bartlett hann tukey
barthann hamming cosine exponential taylor"""

#: SciPy's special functions whose CuPy versions are written in their preambles, by arguments: `u`
#: is in (0, 1), `p` positive, `r` real, `z` complex, `n` a small count and `N` a larger one.
_SPECIAL = {
    "r": "i0 i1 j0 j1 ndtr log_ndtr expit log_expit entr gamma gammaln gammasgn rgamma exprel "
    "cbrt exp10 exp2 cosdg sindg tandg cotdg expm1 cosm1 zetac",
    "p": "y0 y1 k0 k0e k1 k1e log1p exp1 expi",
    "u": "logit ndtri erfinv erfcinv ellipk ellipkm1",
    "z": "gamma loggamma rgamma log1p expm1",
    "pp": "beta betaln gammainc gammaincc poch binom chdtr chdtrc pdtr pdtrc kl_div rel_entr "
    "xlogy xlog1py boxcox boxcox1p inv_boxcox inv_boxcox1p huber pseudo_huber",
    "pu": "gammaincinv gammainccinv chdtri",
    "np": "yn expn",
    "ppp": "gdtr gdtrc radian fdtr fdtrc",
    "nNu": "lpmv bdtr bdtrc bdtri nbdtr nbdtrc nbdtri",
    "ppu": "betainc betaincinv fdtri",
    "ru": "ellipj",
}


def checks() -> Iterator[Check]:
    for group in _numpy, _linear_algebra, _signal, _ndimage, _sparse, _special:
        yield from group()


def _twin(
    module: str, reference: Any, name: str, *args: Any, tolerance: float = 1e-11, **kwargs: Any
) -> Check:
    """Compare the function `name` of a CuPy module with that of `reference`."""

    def call(function: Any, convert: Any) -> Any:
        own, keywords = copy.deepcopy((args, kwargs))
        own = tuple(convert(arg) if isinstance(arg, np.ndarray) else arg for arg in own)
        keywords = {k: convert(v) if isinstance(v, np.ndarray) else v for k, v in keywords.items()}
        result = function(*own, **keywords)
        return own[0] if result is None else result

    def describe(value: Any) -> str:
        is_array = isinstance(value, np.ndarray)
        return f"{value.dtype}{list(value.shape)}" if is_array else repr(value)[:20]

    shown = [*map(describe, args), *(f"{key}={describe(value)}" for key, value in kwargs.items())]
    return Check(
        f"{module}.{name}({', '.join(shown)})",
        lambda: call(getattr(importlib.import_module(module), name), to_device),
        lambda: call(getattr(reference, name), np.asarray),
        tolerance,
    )


def _inner(module: str, name: str, *args: Any, expected: Any) -> Check:
    """Check a function that has no twin, such as the part of one that needs no CUDA library."""

    def call() -> Any:
        own = to_device(copy.deepcopy(args))
        result = getattr(importlib.import_module(module), name)(*own)
        return own[0] if result is None else result

    return Check(f"{module}.{name}", call, lambda: expected, 1e-11)


def _numpy() -> Iterator[Check]:
    x, counts = _random.normal(size=300), _random.integers(20, size=300)
    for order in "big", "little":
        yield _twin("cupy._binary.packing", np, "packbits", counts % 2, bitorder=order)
        yield _twin("cupy._binary.packing", np, "unpackbits", counts.astype("u1"), bitorder=order)
    yield _twin("cupy._creation.matrix", np, "tri", 7, 9, 1)
    yield _twin("cupy._functional.piecewise", np, "piecewise", x, (x > 0)[None], [1.5, -2.5])
    yield _twin("cupy._indexing.insert", np, "putmask", x, x > 0, x[:7] * 2)
    yield _twin("cupy._logic.truth", np, "setxor1d", counts[:12], counts[12:30])
    yield _twin("cupy._manipulation.add_remove", np, "resize", x, (25, 31))
    yield _twin("cupy._manipulation.add_remove", np, "trim_zeros", np.pad(x, 9))
    gaps, signal = np.where(x > 1, np.nan, x), np.convolve(x, x[:9])
    yield _inner("cupy._math.misc", "_dot_convolve", x, x[:9], "full", expected=signal)
    yield _inner("cupy._math.sumprod", "_replace_nan", gaps, 0, expected=np.nan_to_num(gaps))
    for name in "blackman", "bartlett", "hamming", "hanning":
        yield _twin("cupy._math.window", np, name, 41, tolerance=1e-6)
    yield _twin("cupy._math.window", np, "kaiser", 41, 5.0, tolerance=1e-6)
    for weights in None, x * x:
        yield _twin("cupy._statistics.histogram", np, "histogram", x, 13, weights=weights)
        yield _twin("cupy._statistics.histogram", np, "bincount", counts, weights=weights)
    yield _twin("cupy._statistics.order", np, "percentile", x, [10, 33.3, 100])


def _linear_algebra() -> Iterator[Check]:
    matrix = _random.normal(size=(7, 7))
    banded = np.triu(np.tril(matrix, 2), -1)
    yield _twin("cupyx.scipy.linalg._array_utils", scipy.linalg, "bandwidth", banded)
    yield _twin("cupyx.scipy.linalg._special_matrices", scipy.linalg, "hadamard", 16)
    for name in "dct", "dst":
        for kind in 2, 3:
            yield _twin("cupyx.scipy.fft._realtransforms", scipy.fft, name, matrix, kind)
    module, (factors, pivots) = "cupyx.scipy.linalg._decomp_lu", scipy.linalg.lu_factor(matrix)
    permutation, *triangles = scipy.linalg.lu(matrix)
    yield _inner(module, "_cupy_split_lu", factors, expected=triangles)
    yield _inner(module, "_cupy_laswp", np.eye(7), 0, 6, pivots, -1, expected=permutation)
    yield _inner("cupy.linalg._util", "_tril", matrix, 1, expected=np.tril(matrix, 1))
    yield _inner("cupy.linalg._util", "_triu", matrix, 1, expected=np.triu(matrix, 1))
    module, rows = "cupyx.scipy.sparse.linalg._eigen", scipy.sparse.csr_matrix(banded * (1 + 2j))
    parts, sums = (rows.data, rows.indptr, np.zeros(7)), abs(rows.toarray()).sum(axis=1)
    yield _inner(module, "_kernel_abs_axis_sum", *parts, expected=sums)
    yield _inner(module, "_kernel_abs_sum", rows.data, np.zeros(()), expected=sums.sum())
    v, before, alpha, beta, u = matrix[:5]
    step = v, before, alpha, beta, 2, 1, u
    yield _inner(module, "_kernel_three_term", *step, expected=u - alpha[2] * v - beta[1] * before)
    # LAPACK packs a pair of conjugate eigenvectors into two real columns.
    values, vectors = scipy.linalg.eig(matrix)
    packed = np.where(values.imag < 0, -vectors.imag, vectors.real)
    unpack = "cupy.linalg._eigenvalue", "_assemble_complex_evs", values, packed.ravel(), (7, 7)
    yield _inner(*unpack, expected=vectors)


def _signal() -> Iterator[Check]:
    windows: list[tuple[Any, ...]] = [(name,) for name in _WINDOWS.split()]
    windows += [
        ("kaiser", 8.0),
        ("gaussian", 7.0),
        ("general_gaussian", 1.5, 7.0),
        ("chebwin", 80.0),
    ]
    for name, *shape in windows:
        # CuPy's Parzen kernel repeats a sample when the size is one more than a multiple of 4.
        for size in 40, 43:
            module = "cupyx.scipy.signal.windows._windows"
            yield _twin(module, scipy.signal.windows, name, size, *shape)
    module, t = "cupyx.scipy.signal._waveforms", _random.uniform(0.01, 20, 200)
    yield _twin(module, scipy.signal, "sawtooth", t, 0.3)
    yield _twin(module, scipy.signal, "square", t, 0.3)
    for quadrature, envelope in np.ndindex(2, 2):
        options = {"retquad": bool(quadrature), "retenv": bool(envelope)}
        yield _twin(module, scipy.signal, "gausspulse", t / 20, 5, tolerance=1e-11, **options)
    for method in "linear", "quadratic", "logarithmic", "hyperbolic":
        yield _twin(module, scipy.signal, "chirp", t, 1.0, 20.0, 3.0, method)
    yield _twin("cupyx.scipy.signal._bsplines", scipy.signal, "gauss_spline", t / 5, 3)
    # With scaling, CuPy throws away what the kernel gives.
    module = "cupyx.scipy.signal._fir_filter_design"
    yield _twin(module, scipy.signal, "firwin", 31, [0.2, 0.5], scale=False)
    # SciPy has none of these, so the references are their definitions.
    yield _inner(
        "cupyx.scipy.signal._wavelets", "qmf", t, expected=t[::-1] * np.resize([1, -1], 200)
    )
    at = (np.arange(41) - 20) / 4
    bell = np.exp(-(at**2) / 2) / np.pi**0.25
    ricker, morlet = 2 / np.sqrt(12) * (1 - at**2) * bell, np.exp(5j * at) * bell / 2
    yield _inner("cupyx.scipy.signal._wavelets", "ricker", 41, 4.0, expected=ricker)
    yield _inner("cupyx.scipy.signal._wavelets", "morlet2", 41, 4.0, expected=morlet)
    cepstrum = np.fft.ifft(np.log(abs(np.fft.fft(t)))).real
    yield _inner("cupyx.signal._acoustics._cepstrum", "real_cepstrum", t, expected=cepstrum)
    shifted = t * np.exp(-2j * np.pi * 3 / 50 * np.arange(200))
    yield _inner("cupyx.signal._filtering._filtering", "freq_shift", t, 3, 50, expected=shifted)


def _ndimage() -> Iterator[Check]:
    def twin(name: str, *args: Any, **kwargs: Any) -> Check:
        return _twin("cupyx.scipy.ndimage", scipy.ndimage, name, *args, **kwargs)

    image, weights = _random.normal(size=(23, 19)), _random.normal(size=(3, 4))
    octets, volume = (
        _random.integers(256, size=(23, 19), dtype="u1"),
        _random.normal(size=(7, 6, 5)),
    )
    for mode in _MODES:
        yield twin("correlate", image, weights, mode=mode)
        yield twin("gaussian_filter", image.astype("f4"), 1.5, mode=mode, tolerance=1e-5)
        yield twin("maximum_filter", octets, 3, mode=mode)
        for order in 0, 1, 3:
            options = {"order": order, "mode": mode, "prefilter": False}
            yield twin("shift", image, (1.3, -2.6), tolerance=1e-11, **options)
    yield twin("convolve", volume, volume[:3, :3, :2])
    yield twin("correlate", image.T[::2], weights)
    yield twin("correlate", image + 1j * image[::-1], weights)
    for name in "sobel", "laplace":
        yield twin(name, image)
    yield twin("uniform_filter", image, 5)
    for size in 3, 7:
        yield twin("median_filter", image, size)
    yield twin("percentile_filter", octets, 20, 4)
    yield twin("grey_dilation", image, structure=weights)
    for name in "binary_erosion", "binary_dilation", "binary_opening", "label":
        yield twin(name, image > -0.2)
    yield twin("label", volume > 0.3, np.ones((3, 3, 3)))
    for order in range(6):
        yield twin("map_coordinates", image, volume[:2] * 4 + 9, order=order, prefilter=False)
    yield twin("zoom", image, 1.7, order=1)
    yield twin("rotate", image, 20, order=1)
    for name in "sum_labels", "mean", "variance":
        yield twin(name, image, (octets % 5).astype("i4"), np.arange(1, 5))


def _sparse() -> Iterator[Check]:
    def matrix(density: float) -> Any:
        return _random.normal(size=(9, 11)) * (_random.random((9, 11)) < density)

    def csr(sparse: Any, dense: Any) -> Any:
        host = scipy.sparse.csr_matrix(dense)
        return sparse.csr_matrix(arrays(sparse, host.data, host.indices, host.indptr), dense.shape)

    def arrays(sparse: Any, *values: Any) -> Any:
        return values if sparse is scipy.sparse else to_device(values)

    def dense(result: Any) -> Any:
        if hasattr(result, "indptr"):
            parts = tuple(map(np.asarray, (result.data, result.indices, result.indptr)))
            build = getattr(scipy.sparse, f"{result.format}_matrix")
            return build(parts, result.shape).toarray()
        if hasattr(result, "row"):
            places = np.asarray(result.row), np.asarray(result.col)
            return scipy.sparse.coo_matrix(
                (np.asarray(result.data), places), result.shape
            ).toarray()
        return np.asarray(result).squeeze()

    def summed(sparse: Any, values: Any) -> Any:
        data, *places = arrays(sparse, values, rows, columns)
        result = sparse.coo_matrix((data, tuple(places)), (9, 11))
        result.sum_duplicates()
        return result.data

    def diagonals(sparse: Any) -> Any:
        return sparse.dia_matrix(arrays(sparse, full[:3], np.array([-2, 0, 3], "i4")), (9, 11))

    a, b, full = matrix(0.4), matrix(0.4), matrix(1)
    rows, columns = _random.integers(9, size=(2, 60), dtype="i4")
    cases = {
        "from dense": lambda s: s.csr_matrix(*arrays(s, a > 0)),
        "canonical": lambda s: [csr(s, a).has_sorted_indices, csr(s, a).has_canonical_format],
        "times dense": lambda s: csr(s, a).multiply(*arrays(s, full)),
        "times sparse": lambda s: csr(s, a).multiply(csr(s, b)),
        "diagonal": lambda s: csr(s, a).diagonal(1),
        "element": lambda s: csr(s, full)[2, 3],
        "complex element": lambda s: csr(s, full + 1j * a)[2, 3],
        "elements": lambda s: csr(s, a)[arrays(s, rows, columns)],
        "sum_duplicates": lambda s: summed(s, full.ravel()[:60]),
        "sum_duplicates, complex": lambda s: summed(s, full.ravel()[:60] * (1 + 2j)),
        "sum_duplicates, bool": lambda s: summed(s, full.ravel()[:60] > 0),
        "dia nnz": lambda s: diagonals(s).nnz,
        "dia to csc": lambda s: diagonals(s).tocsc(),
    }

    def check(name: str, case: Any) -> Check:
        return Check(
            f"sparse: {name}",
            lambda: dense(case(importlib.import_module("cupyx.scipy.sparse"))),
            lambda: dense(case(scipy.sparse)),
            1e-13,
        )

    yield from (check(name, case) for name, case in cases.items())


def _special() -> Iterator[Check]:
    def argument(kind: str) -> Any:
        if kind in "nN":
            return _random.integers(*((1, 4) if kind == "n" else (4, 12)), size=150)
        if kind == "z":
            return argument("r") + 1j * argument("r")
        return _random.uniform(*{"u": (0.01, 0.99), "p": (0.1, 12), "r": (-9, 9)}[kind], size=150)

    module = "cupyx.scipy.special"
    for kinds, names in _SPECIAL.items():
        for name in names.split():
            yield _twin(module, scipy.special, name, *map(argument, kinds), tolerance=1e-10)
    # SciPy has dropped these older names.
    older = SimpleNamespace(btdtr=scipy.special.betainc, btdtri=scipy.special.betaincinv)
    for name in vars(older):
        yield _twin(module, older, name, *map(argument, "ppu"), tolerance=1e-10)
    yield _twin(module, scipy.special, "zeta", argument("p") + 1, argument("p"))
    yield _twin(module, scipy.special, "log_softmax", argument("r").reshape(10, 15), axis=1)
