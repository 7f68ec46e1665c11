# <stdint.h> and <stddef.h>

ctypedef signed char int8_t
ctypedef unsigned char uint8_t
ctypedef short int16_t
ctypedef unsigned short uint16_t
ctypedef int int32_t
ctypedef unsigned int uint32_t
ctypedef long int64_t
ctypedef unsigned long uint64_t
ctypedef signed char int_least8_t
ctypedef unsigned char uint_least8_t
ctypedef short int_least16_t
ctypedef unsigned short uint_least16_t
ctypedef int int_least32_t
ctypedef unsigned int uint_least32_t
ctypedef long int_least64_t
ctypedef unsigned long uint_least64_t
ctypedef signed char int_fast8_t
ctypedef unsigned char uint_fast8_t
ctypedef long int_fast16_t
ctypedef unsigned long uint_fast16_t
ctypedef long int_fast32_t
ctypedef unsigned long uint_fast32_t
ctypedef long int_fast64_t
ctypedef unsigned long uint_fast64_t
ctypedef long intmax_t
ctypedef unsigned long uintmax_t
ctypedef Py_ssize_t intptr_t
ctypedef size_t uintptr_t
ctypedef ptrdiff_t ptrdiff_t
ctypedef int wchar_t

cdef const int8_t INT8_MIN = -2**7
cdef const int8_t INT8_MAX = 2**7 - 1
cdef const uint8_t UINT8_MAX = 2**8 - 1
cdef const int16_t INT16_MIN = -2**15
cdef const int16_t INT16_MAX = 2**15 - 1
cdef const uint16_t UINT16_MAX = 2**16 - 1
cdef const int INT32_MIN = -2**31
cdef const int INT32_MAX = 2**31 - 1
cdef const unsigned int UINT32_MAX = 2**32 - 1
cdef const long INT64_MIN = -2**63
cdef const long INT64_MAX = 2**63 - 1
cdef const unsigned long UINT64_MAX = 2**64 - 1
cdef const long INTPTR_MIN = -2**63
cdef const long INTPTR_MAX = 2**63 - 1
cdef const unsigned long UINTPTR_MAX = 2**64 - 1
cdef const long INTMAX_MIN = -2**63
cdef const long INTMAX_MAX = 2**63 - 1
cdef const unsigned long UINTMAX_MAX = 2**64 - 1
cdef const long PTRDIFF_MIN = -2**63
cdef const long PTRDIFF_MAX = 2**63 - 1
cdef const size_t SIZE_MAX = 2**64 - 1
