"""SciPy's CSR and CSC matrices as arguments, against the same code run by the interpreter."""

import numpy as np
import pytest
from scipy import sparse

import hotloop as hl

DENSE = np.random.default_rng(0).integers(-1, 3, (4, 5)).clip(0) * 1.5


@hl.njit
def scale_first_line(matrix, x):
    for k in range(matrix.indptr[0], matrix.indptr[1]):
        matrix.data[k] *= matrix.indices[k] + 2
    facts = matrix.shape, matrix.nnz, matrix.ndim, matrix.format, matrix.dtype == np.float64
    return facts, matrix @ x, matrix


@pytest.mark.parametrize("cls", [sparse.csr_matrix, sparse.csc_array])
def test_the_arrays_are_shared(cls):
    ours, theirs, x = cls(DENSE), cls(DENSE), np.arange(5)
    facts, product, returned = scale_first_line(ours, x)
    expected_facts, expected_product, _ = scale_first_line.py_func(theirs, x)
    assert facts == expected_facts
    np.testing.assert_array_equal(product, expected_product)
    np.testing.assert_array_equal(ours.toarray(), theirs.toarray())
    assert type(returned) is cls
    assert np.shares_memory(returned.data, ours.data)
    with pytest.raises(ValueError, match="cannot multiply"):
        scale_first_line(ours, x[:4])


def test_refusals():
    with pytest.raises(hl.CompileError, match="tocsr"):
        scale_first_line(sparse.coo_array(DENSE), np.arange(5))

    @hl.njit
    def replace(matrix):
        matrix.data = matrix.data * 2

    with pytest.raises(hl.CompileError, match="to assign to"):
        replace(sparse.csr_array(DENSE))
