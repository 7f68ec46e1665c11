ctypedef _Bool bool
ctypedef void *nullptr_t

DEF nullptr = NULL
