# <numpy/npy_math.h>

from libc.math cimport copysign, isfinite, isinf, isnan, nextafter, signbit
from libc.math cimport isfinite as npy_isfinite, isinf as npy_isinf, isnan as npy_isnan
from libc.math cimport M_E as E, M_LN2 as LOGE2, M_LN10 as LOGE10, M_PI as PI, M_PI as NPY_PI
from libc.math cimport M_E as NPY_E, M_LN2 as NPY_LOGE2, M_LN10 as NPY_LOGE10, M_SQRT2 as NPY_SQRT2
from libc.math cimport M_LOG2E as LOG2E, M_LOG2E as NPY_LOG2E, M_LOG10E as LOG10E, M_LOG10E as NPY_LOG10E
from libc.math cimport M_PI_2 as PI_2, M_PI_2 as NPY_PI_2, M_PI_4 as PI_4, M_PI_4 as NPY_PI_4
from libc.math cimport copysign as npy_copysign, signbit as npy_signbit, nextafter as npy_nextafter
from libc.math cimport exp as npy_exp, expm1 as npy_expm1, log as npy_log, log1p as npy_log1p
from libc.math cimport fabs as npy_fabs, pow as npy_pow, rint as npy_rint, sqrt as npy_sqrt
from libc.math cimport INFINITY, NAN

cdef const double NPY_INFINITY = INFINITY
cdef const double NPY_NAN = NAN
cdef const double EULER = 0.5772156649015329
cdef const double NPY_EULER = EULER
cdef const float NPY_INFINITYF = INFINITY
cdef const float NPY_NANF = NAN
cdef const double PZERO = 0.0
cdef const double NZERO = -0.0
