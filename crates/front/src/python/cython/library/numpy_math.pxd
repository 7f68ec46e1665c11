# <numpy/npy_math.h>

from libc.math cimport copysign, isfinite, isinf, isnan, nextafter, signbit
from libc.math cimport isfinite as npy_isfinite, isinf as npy_isinf, isnan as npy_isnan
from libc.math cimport M_E as E, M_LN2 as LOGE2, M_LN10 as LOGE10, M_PI as PI, M_PI as NPY_PI
from libc.math cimport INFINITY, NAN

cdef const double NPY_INFINITY = INFINITY
cdef const double NPY_NAN = NAN
cdef const double EULER = 0.5772156649015329
cdef const double NPY_EULER = EULER
