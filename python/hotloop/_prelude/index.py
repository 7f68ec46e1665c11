"""Which module defines each name. Written by tools/prelude_index.py."""

# fmt: off
NAMES_BY_MODULE = {
    "applying": (
        "numpy.apply_along_axis", "numpy.block", "numpy.choose", "numpy.fromfunction",
        "numpy.piecewise",
    ),
    "bits": (
        "numpy.packbits", "numpy.unpackbits",
    ),
    "complex_math": (
        "cmath.acos", "cmath.acosh", "cmath.asin", "cmath.asinh", "cmath.atan", "cmath.atanh",
        "cmath.cos", "cmath.cosh", "cmath.exp", "cmath.isfinite", "cmath.isinf", "cmath.isnan",
        "cmath.log", "cmath.log10", "cmath.phase", "cmath.polar", "cmath.rect", "cmath.sin",
        "cmath.sinh", "cmath.sqrt", "cmath.tan", "cmath.tanh", "complex.isfinite", "complex.isinf",
        "complex.isnan", "complex.rint",
    ),
    "creation": (
        "ndarray.astype", "ndarray.copy", "numpy.arange", "numpy.array", "numpy.asanyarray",
        "numpy.asarray", "numpy.asarray_chkfinite", "numpy.ascontiguousarray",
        "numpy.asfortranarray", "numpy.astype", "numpy.copy", "numpy.empty_like",
        "numpy.frombuffer", "numpy.fromiter", "numpy.full", "numpy.full_like", "numpy.geomspace",
        "numpy.linspace", "numpy.logspace", "numpy.ndarray", "numpy.ones", "numpy.ones_like",
        "numpy.zeros", "numpy.zeros_like", "record.copy",
    ),
    "dicts": (
        "builtins.dict", "dict.__delitem__", "dict.__eq__", "dict.__getitem__", "dict.__or__",
        "dict.__setitem__", "dict.copy", "dict.get", "dict.pop", "dict.popitem", "dict.setdefault",
        "dict.update", "hotloop.typed.Dict", "iterator._over_dict",
    ),
    "distinct": (
        "numpy.in1d", "numpy.intersect1d", "numpy.isin", "numpy.setdiff1d", "numpy.setxor1d",
        "numpy.union1d", "numpy.unique",
    ),
    "einsum": (
        "numpy.einsum",
    ),
    "fft": (
        "numpy.fft.fft", "numpy.fft.fft2", "numpy.fft.fftfreq", "numpy.fft.fftn",
        "numpy.fft.fftshift", "numpy.fft.hfft", "numpy.fft.ifft", "numpy.fft.ifft2",
        "numpy.fft.ifftn", "numpy.fft.ifftshift", "numpy.fft.ihfft", "numpy.fft.irfft",
        "numpy.fft.irfft2", "numpy.fft.irfftn", "numpy.fft.rfft", "numpy.fft.rfft2",
        "numpy.fft.rfftfreq", "numpy.fft.rfftn",
    ),
    "grids": (
        "numpy.c_.__getitem__", "numpy.mgrid.__getitem__", "numpy.ogrid.__getitem__",
        "numpy.r_.__getitem__", "numpy.s_.__getitem__",
    ),
    "histograms": (
        "numpy.histogram2d",
    ),
    "indexing": (
        "ndarray._compress", "ndarray._gather", "ndarray._gather_along", "ndarray._place",
        "ndarray._scatter", "ndarray.compress", "numpy.argwhere", "numpy.compress", "numpy.copyto",
        "numpy.extract", "numpy.flatnonzero", "numpy.nonzero", "numpy.place", "numpy.put",
        "numpy.put_along_axis", "numpy.putmask", "numpy.ravel_multi_index", "numpy.select",
        "numpy.take", "numpy.take_along_axis", "numpy.unravel_index", "numpy.where",
    ),
    "instances": (
        "iterator._by_index", "iterator._by_next",
    ),
    "iterables": (
        "bisect.bisect_left", "bisect.bisect_right", "bisect.insort_left", "bisect.insort_right",
        "builtins.all", "builtins.any", "builtins.max", "builtins.min", "builtins.sum",
        "functools.reduce", "heapq.heapify", "heapq.heappop", "heapq.heappush", "heapq.heappushpop",
        "heapq.heapreplace", "heapq.nlargest", "heapq.nsmallest",
    ),
    "iterators": (
        "builtins.filter", "builtins.map", "builtins.next", "iterator._contains",
        "iterator._filter_rows", "iterator._map_rows", "iterator._take",
    ),
    "joining": (
        "numpy.append", "numpy.array_split", "numpy.column_stack", "numpy.concat",
        "numpy.concatenate", "numpy.delete", "numpy.dsplit", "numpy.dstack", "numpy.hsplit",
        "numpy.hstack", "numpy.insert", "numpy.pad", "numpy.repeat", "numpy.resize", "numpy.roll",
        "numpy.row_stack", "numpy.split", "numpy.stack", "numpy.tile", "numpy.trim_zeros",
        "numpy.vsplit", "numpy.vstack",
    ),
    "linalg.decompositions": (
        "numpy.linalg.eig", "numpy.linalg.eigh", "numpy.linalg.eigvals", "numpy.linalg.eigvalsh",
        "numpy.linalg.lstsq", "numpy.linalg.matrix_rank", "numpy.linalg.pinv", "numpy.linalg.qr",
        "numpy.linalg.svd", "numpy.linalg.svdvals",
    ),
    "linalg.norms": (
        "numpy.linalg.cond", "numpy.linalg.matrix_norm", "numpy.linalg.norm",
        "numpy.linalg.vector_norm",
    ),
    "linalg.products": (
        "numpy.dot", "numpy.inner", "numpy.linalg.matmul", "numpy.linalg.multi_dot",
        "numpy.linalg.vecdot", "numpy.matmul", "numpy.matvec", "numpy.tensordot", "numpy.vdot",
        "numpy.vecdot", "numpy.vecmat",
    ),
    "linalg.solving": (
        "numpy.linalg.cholesky", "numpy.linalg.det", "numpy.linalg.inv",
        "numpy.linalg.matrix_power", "numpy.linalg.slogdet", "numpy.linalg.solve",
    ),
    "lists": (
        "builtins.list", "hotloop.typed.List", "list.__add__", "list.__contains__",
        "list.__delitem__", "list.__eq__", "list.__ge__", "list.__getitem__", "list.__gt__",
        "list.__iadd__", "list.__imul__", "list.__le__", "list.__lt__", "list.__mul__",
        "list.__rmul__", "list.__setitem__", "list.append", "list.clear", "list.copy", "list.count",
        "list.extend", "list.index", "list.insert", "list.pop", "list.remove", "list.reverse",
        "tuple.count", "tuple.index",
    ),
    "masks": (
        "ndarray._deliver_where",
    ),
    "matrices": (
        "numpy.bartlett", "numpy.blackman", "numpy.diag", "numpy.diag_indices",
        "numpy.diag_indices_from", "numpy.diagflat", "numpy.eye", "numpy.fill_diagonal",
        "numpy.hamming", "numpy.hanning", "numpy.identity", "numpy.indices", "numpy.ix_",
        "numpy.kaiser", "numpy.linalg.matrix_transpose", "numpy.matrix_transpose", "numpy.meshgrid",
        "numpy.trace", "numpy.tri", "numpy.tril", "numpy.tril_indices", "numpy.tril_indices_from",
        "numpy.triu", "numpy.triu_indices", "numpy.triu_indices_from", "numpy.vander",
    ),
    "nan_reductions": (
        "numpy.nanargmax", "numpy.nanargmin", "numpy.nancumprod", "numpy.nancumsum", "numpy.nanmax",
        "numpy.nanmean", "numpy.nanmin", "numpy.nanprod", "numpy.nanstd", "numpy.nansum",
        "numpy.nanvar",
    ),
    "numerics": (
        "numpy.convolve", "numpy.corrcoef", "numpy.correlate", "numpy.cov", "numpy.cross",
        "numpy.diff", "numpy.ediff1d", "numpy.gradient", "numpy.kron", "numpy.linalg.cross",
        "numpy.linalg.outer", "numpy.outer", "numpy.trapezoid", "numpy.trapz", "numpy.unwrap",
    ),
    "ordering": (
        "complex.fmax", "complex.fmin", "numpy.clip", "numpy.maximum", "numpy.minimum",
    ),
    "pointers": (
        "hotloop.carray", "hotloop.farray",
    ),
    "polynomials": (
        "numpy.poly", "numpy.polyadd", "numpy.polyder", "numpy.polyfit", "numpy.polyint",
        "numpy.polymul", "numpy.polynomial.polynomial.polyadd",
        "numpy.polynomial.polynomial.polydiv", "numpy.polynomial.polynomial.polyint",
        "numpy.polynomial.polynomial.polymul", "numpy.polynomial.polynomial.polysub",
        "numpy.polynomial.polynomial.polyval", "numpy.polysub", "numpy.polyval", "numpy.roots",
    ),
    "quantiles": (
        "numpy.median", "numpy.nanmedian", "numpy.nanpercentile", "numpy.nanquantile",
        "numpy.percentile", "numpy.quantile",
    ),
    "random.continuous": (
        "numpy.random.beta", "numpy.random.chisquare", "numpy.random.dirichlet",
        "numpy.random.exponential", "numpy.random.f", "numpy.random.gamma", "numpy.random.gumbel",
        "numpy.random.laplace", "numpy.random.logistic", "numpy.random.lognormal",
        "numpy.random.multivariate_normal", "numpy.random.noncentral_chisquare",
        "numpy.random.noncentral_f", "numpy.random.pareto", "numpy.random.power",
        "numpy.random.rayleigh", "numpy.random.standard_cauchy",
        "numpy.random.standard_exponential", "numpy.random.standard_gamma",
        "numpy.random.standard_t", "numpy.random.triangular", "numpy.random.vonmises",
        "numpy.random.wald", "numpy.random.weibull",
    ),
    "random.discrete": (
        "numpy.random.binomial", "numpy.random.geometric", "numpy.random.hypergeometric",
        "numpy.random.logseries", "numpy.random.multinomial", "numpy.random.negative_binomial",
        "numpy.random.poisson", "numpy.random.zipf",
    ),
    "random.generator": (
        "Generator.beta", "Generator.binomial", "Generator.chisquare", "Generator.choice",
        "Generator.exponential", "Generator.f", "Generator.gamma", "Generator.geometric",
        "Generator.gumbel", "Generator.integers", "Generator.laplace", "Generator.logistic",
        "Generator.lognormal", "Generator.logseries", "Generator.negative_binomial",
        "Generator.noncentral_chisquare", "Generator.noncentral_f", "Generator.normal",
        "Generator.pareto", "Generator.permutation", "Generator.poisson", "Generator.power",
        "Generator.random", "Generator.rayleigh", "Generator.shuffle", "Generator.standard_cauchy",
        "Generator.standard_exponential", "Generator.standard_gamma", "Generator.standard_normal",
        "Generator.standard_t", "Generator.triangular", "Generator.uniform", "Generator.vonmises",
        "Generator.wald", "Generator.weibull", "Generator.zipf",
    ),
    "random.sampling": (
        "numpy.random.choice", "numpy.random.normal", "numpy.random.permutation",
        "numpy.random.rand", "numpy.random.randint", "numpy.random.randn", "numpy.random.random",
        "numpy.random.random_sample", "numpy.random.ranf", "numpy.random.sample",
        "numpy.random.seed", "numpy.random.shuffle", "numpy.random.standard_normal",
        "numpy.random.uniform",
    ),
    "random.standard": (
        "random.betavariate", "random.choice", "random.expovariate", "random.gammavariate",
        "random.gauss", "random.getrandbits", "random.lognormvariate", "random.normalvariate",
        "random.paretovariate", "random.randint", "random.random", "random.randrange",
        "random.seed", "random.shuffle", "random.triangular", "random.uniform",
        "random.vonmisesvariate", "random.weibullvariate",
    ),
    "reductions": (
        "ndarray.__contains__", "numpy.all", "numpy.amax", "numpy.amin", "numpy.any",
        "numpy.argmax", "numpy.argmin", "numpy.average", "numpy.count_nonzero", "numpy.cumprod",
        "numpy.cumsum", "numpy.max", "numpy.mean", "numpy.min", "numpy.prod", "numpy.ptp",
        "numpy.std", "numpy.sum", "numpy.var",
    ),
    "scalars": (
        "builtins.divmod", "builtins.pow", "builtins.round", "cmath.isclose", "math.comb",
        "math.dist", "math.factorial", "math.fsum", "math.gcd", "math.isclose", "math.isqrt",
        "math.lcm", "math.perm", "math.prod", "number.astype", "number.bit_count",
        "number.bit_length", "number.is_integer", "number.item", "number.view",
    ),
    "searching": (
        "numpy.bincount", "numpy.digitize", "numpy.histogram", "numpy.histogram_bin_edges",
        "numpy.interp", "numpy.searchsorted",
    ),
    "sets": (
        "builtins.frozenset", "builtins.set", "iterator._over_set", "set.__and__", "set.__eq__",
        "set.__ge__", "set.__gt__", "set.__iand__", "set.__ior__", "set.__isub__", "set.__ixor__",
        "set.__le__", "set.__lt__", "set.__or__", "set.__sub__", "set.__xor__", "set.add",
        "set.copy", "set.difference", "set.difference_update", "set.discard", "set.intersection",
        "set.intersection_update", "set.isdisjoint", "set.issubset", "set.issuperset", "set.pop",
        "set.remove", "set.symmetric_difference", "set.symmetric_difference_update", "set.union",
        "set.update",
    ),
    "shapes": (
        "ndarray.fill", "ndarray.flatten", "ndarray.item", "ndarray.reshape", "ndarray.tolist",
        "ndarray.transpose", "numpy.atleast_1d", "numpy.atleast_2d", "numpy.atleast_3d",
        "numpy.expand_dims", "numpy.imag", "numpy.iscomplexobj", "numpy.isrealobj",
        "numpy.isscalar", "numpy.moveaxis", "numpy.ndim", "numpy.nditer", "numpy.permute_dims",
        "numpy.ravel", "numpy.real", "numpy.reshape", "numpy.rollaxis", "numpy.shape", "numpy.size",
        "numpy.squeeze", "numpy.swapaxes", "numpy.transpose",
    ),
    "sorting": (
        "builtins.sorted", "list.sort", "ndarray.partition", "ndarray.sort", "numpy.argpartition",
        "numpy.argsort", "numpy.lexsort", "numpy.partition", "numpy.sort",
    ),
    "special": (
        "scipy.special.cbrt", "scipy.special.comb", "scipy.special.entr", "scipy.special.erf",
        "scipy.special.erfc", "scipy.special.erfcinv", "scipy.special.erfcx",
        "scipy.special.erfinv", "scipy.special.exp10", "scipy.special.exp2", "scipy.special.expit",
        "scipy.special.expm1", "scipy.special.factorial", "scipy.special.gamma",
        "scipy.special.gammaln", "scipy.special.i0", "scipy.special.i1", "scipy.special.lambertw",
        "scipy.special.log1p", "scipy.special.log_expit", "scipy.special.log_softmax",
        "scipy.special.logit", "scipy.special.logsumexp", "scipy.special.ndtr",
        "scipy.special.ndtri", "scipy.special.polygamma", "scipy.special.softmax",
        "scipy.special.xlog1py", "scipy.special.xlogy", "scipy.special.zeta",
    ),
    "stencils": (
        "hotloop.stencil._frame",
    ),
    "tables": (
        "builtins.hash", "dict.__contains__", "dict.clear", "set.__contains__", "set.clear",
    ),
    "text.building": (
        "bytes.__mul__", "bytes._followed_by", "bytes._stepped", "bytes.center", "bytes.expandtabs",
        "bytes.join", "bytes.ljust", "bytes.replace", "bytes.rjust", "bytes.zfill", "str.__mul__",
        "str._followed_by", "str._stepped", "str.center", "str.expandtabs", "str.join", "str.ljust",
        "str.replace", "str.rjust", "str.zfill",
    ),
    "text.casing": (
        "bytes.capitalize", "bytes.lower", "bytes.swapcase", "bytes.title", "bytes.upper",
        "str.capitalize", "str.casefold", "str.lower", "str.swapcase", "str.title", "str.upper",
    ),
    "text.encodings": (
        "builtins.bytes", "builtins.str", "bytes.decode", "bytes.hex", "ndarray.decode",
        "ndarray.tobytes", "str.encode",
    ),
    "text.formatting": (
        "builtins.bin", "builtins.chr", "builtins.float", "builtins.format", "builtins.hex",
        "builtins.int", "builtins.oct", "str._as_element", "str._ascii", "str._of", "str._repr",
    ),
    "text.properties": (
        "bytes.isalnum", "bytes.isalpha", "bytes.isascii", "bytes.isdigit", "bytes.islower",
        "bytes.isspace", "bytes.istitle", "bytes.isupper", "str.isalnum", "str.isalpha",
        "str.isascii", "str.isdecimal", "str.isdigit", "str.isidentifier", "str.islower",
        "str.isnumeric", "str.isprintable", "str.isspace", "str.istitle", "str.isupper",
    ),
    "text.searching": (
        "bytes.__contains__", "bytes.count", "bytes.endswith", "bytes.find", "bytes.index",
        "bytes.removeprefix", "bytes.removesuffix", "bytes.rfind", "bytes.rindex",
        "bytes.startswith", "str.__contains__", "str.count", "str.endswith", "str.find",
        "str.index", "str.removeprefix", "str.removesuffix", "str.rfind", "str.rindex",
        "str.startswith",
    ),
    "text.splitting": (
        "bytes.lstrip", "bytes.partition", "bytes.rpartition", "bytes.rsplit", "bytes.rstrip",
        "bytes.split", "bytes.splitlines", "bytes.strip", "str.lstrip", "str.partition",
        "str.rpartition", "str.rsplit", "str.rstrip", "str.split", "str.splitlines", "str.strip",
    ),
    "threads": (
        "hotloop.get_parallel_chunksize", "hotloop.set_parallel_chunksize",
    ),
    "times": (
        "datetime64._first_day", "datetime64._month", "numpy.isnat",
    ),
    "tuples": (
        "hotloop.extending.to_fixed_tuple", "hotloop.extending.tuple_setitem",
    ),
    "ufunc_methods": (
        "numpy.add.accumulate", "numpy.add.reduce", "numpy.logical_and.reduce",
        "numpy.logical_or.reduce", "numpy.maximum.accumulate", "numpy.maximum.reduce",
        "numpy.minimum.accumulate", "numpy.minimum.reduce", "numpy.multiply.accumulate",
        "numpy.multiply.reduce",
    ),
    "ufuncs": (
        "math.degrees", "math.frexp", "math.modf", "math.radians", "numpy.allclose", "numpy.angle",
        "numpy.around", "numpy.array_equal", "numpy.bitwise_count", "numpy.conj", "numpy.conjugate",
        "numpy.deg2rad", "numpy.degrees", "numpy.divmod", "numpy.fix", "numpy.float_power",
        "numpy.frexp", "numpy.gcd", "numpy.heaviside", "numpy.isclose", "numpy.iscomplex",
        "numpy.isneginf", "numpy.isposinf", "numpy.isreal", "numpy.lcm", "numpy.logaddexp",
        "numpy.logaddexp2", "numpy.logical_and", "numpy.logical_not", "numpy.logical_or",
        "numpy.logical_xor", "numpy.modf", "numpy.nan_to_num", "numpy.rad2deg", "numpy.radians",
        "numpy.reciprocal", "numpy.round", "numpy.sign", "numpy.signbit", "numpy.sinc",
        "numpy.spacing", "numpy.square",
    ),
    "views": (
        "ndarray.view", "numpy.broadcast_arrays", "numpy.broadcast_shapes", "numpy.broadcast_to",
        "numpy.diagonal", "numpy.flip", "numpy.fliplr", "numpy.flipud",
        "numpy.lib.stride_tricks.as_strided", "numpy.lib.stride_tricks.sliding_window_view",
        "numpy.may_share_memory", "numpy.rot90",
    ),
}
# fmt: on
