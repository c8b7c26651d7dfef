"""Matrices as users hold them give the clean result, and broken ones a clear error."""

import numpy as np
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import aslinearoperator
from sparse_oracles import dominant

from mcsparse import analyze, ichol, ichol0, ilu, ilu0, triangular_solver

FACTORS = pytest.mark.parametrize("factor", [ichol0, ilu0, ichol, ilu])
READERS = pytest.mark.parametrize("reader", [ichol0, ilu0, analyze, triangular_solver])


def frozen(array):
    array = np.array(array)
    array.flags.writeable = False
    return array


def unaligned(array):
    result = np.empty(array.nbytes + 1, np.uint8)[1:].view(array.dtype)
    result[:] = array
    return result


def each_array(change):
    return lambda A: tuple(map(change, (A.data, A.indices, A.indptr)))


def disordered(A):
    """Rows reversed and each entry stored in two parts, behind flags that claim otherwise."""
    order = np.lexsort((-A.indices, A.tocoo().row))
    data = np.stack([A.data[order] / 4, 3 * A.data[order] / 4], axis=1).ravel()
    result = sp.csr_array((data, A.indices[order].repeat(2), 2 * A.indptr), shape=A.shape)
    result.has_sorted_indices = result.has_canonical_format = True
    return result


def stale_coo(A):
    result = disordered(A).tocoo()
    result.has_canonical_format = True
    return result


def with_spare_room(A):
    A = A.copy()
    A.data, A.indices = np.r_[A.data, np.nan], np.r_[A.indices, np.int32(-7)]
    return A


FORMS = {
    **{name: lambda A, name=name: A.asformat(name) for name in ["csc", "coo", "lil", "dok", "dia"]},
    "bsr": lambda A: A.tobsr(blocksize=(1, 1)),
    "matrix": sp.csr_matrix,
    "dense": lambda A: np.asfortranarray(A.toarray()),
    "nested lists": lambda A: A.toarray().tolist(),
    "integers": lambda A: A.astype(np.int8),
    "raw lists": each_array(np.ndarray.tolist),
    "read-only": each_array(frozen),
    "strided": each_array(lambda array: array.repeat(2)[::2]),
    "byte-swapped": each_array(lambda array: array.astype(array.dtype.newbyteorder())),
    "unaligned": each_array(unaligned),
    "1-based": lambda A: (A.data, A.indices + 1, A.indptr + 1),
    "mixed indices": lambda A: (A.data, A.indices.astype(np.uint8), A.indptr.astype(np.uint64)),
    "disordered": disordered,
    "disordered csc": lambda A: disordered(A).T,
    "stale coo": stale_coo,
    "spare room": with_spare_room,
}


@FACTORS
@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_factor(factor, form, P):
    wanted = factor(P).factors
    for M in factor(FORMS[form](P)), factor(2 * P).refactor(FORMS[form](P)):
        assert M.dtype == np.float64
        assert_array_equal(M.factors.indices, wanted.indices)
        assert_array_equal(M.factors.data, wanted.data)


@FACTORS
def test_inputs_stay_untouched_and_later_edits_do_not_reach_the_factor(factor, P):
    for A in disordered(P), P.copy():
        before = [array.copy() for array in (A.data, A.indices, A.indptr)]
        M = factor(A)
        for array, original in zip((A.data, A.indices, A.indptr), before, strict=True):
            assert_array_equal(array, original)
            array[:] = 0
        assert_array_equal(M.refactor(P).L.toarray(), factor(P).L.toarray())


@pytest.mark.parametrize(
    ("given", "stored"), [(bool, np.float64), (np.int64, np.float64), (np.float16, np.float32)]
)
def test_narrow_dtypes_are_promoted(given, stored):
    assert ilu0(np.eye(3, dtype=given)).dtype == stored


def test_duplicate_small_integers_do_not_wrap():
    A = sp.coo_array((np.array([100, 100], np.int8), ([0, 0], [0, 0])), shape=(1, 1))
    assert_allclose(ilu0(A).U.toarray(), [[200]])


@READERS
@pytest.mark.parametrize(
    ("indices", "indptr", "message"),
    [
        ([0, 1, 3], [0, 1, 2, 3], "row 2 of A has the index 3"),
        ([0, -1, 2], [0, 1, 2, 3], "row 1 of A has the index -1"),
        ([0, 1, 2], [1, 2, 3, 4], "row 1 of A has the index 0"),
        ([0, 1, 2**32 + 2], [0, 1, 2, 3], "row 2"),
        ([0, 1, 2], [0, 2, 1, 3], "indptr falls at row 1"),
        ([0, 1, 2], [0, 2**32 + 1, 2, 3], "indptr falls at row 1"),
        ([0, 1, 2], [0, 1, 2, 9], "indptr runs from 0 .* to 9"),
        ([0, 1, 2], [0, 1, 2, 2], "indptr runs from 0 .* to 2"),
        ([0, 1, 2], [2, 2, 2, 3], "must start with 0 or 1"),
        ([0, 1, 2], [], "must start with 0 or 1"),
        ([0, 1], [0, 1, 2], "data has length 3"),
        ([[0, 1, 2]], [0, 1, 2, 3], "indices has shape"),
    ],
)
def test_broken_raw_arrays(reader, indices, indptr, message):
    with pytest.raises(ValueError, match=message):
        reader((np.ones(3), indices, indptr))


@READERS
@pytest.mark.parametrize("form", ["csr", "csc", "bsr", "coo"])
@pytest.mark.parametrize("index", [-1, 4, 10**9])
def test_indices_that_were_edited_out_of_range(reader, form, index, P):
    A = P.tobsr((1, 1)) if form == "bsr" else P.asformat(form)
    (A.col if form == "coo" else A.indices)[4] = index
    with pytest.raises(ValueError, match=r"row|column|index"):
        reader(A)


@pytest.mark.parametrize("factor", [ichol0, ilu0, ichol, ilu, triangular_solver])
@pytest.mark.parametrize("pattern", ["stencil", "blocks", "shuffled mesh"])
@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
def test_values_that_are_not_finite(factor, pattern, value, dtype, rng):
    A = sp.csr_array(sp.tril(dominant(pattern, dtype, rng, hermitian=True)))
    for position in 0, A.nnz // 2, A.nnz - 2, A.nnz - 1:
        spoiled = A.copy()
        spoiled.data[position] = value
        with pytest.raises(ValueError, match=f"row {A.tocoo().row[position]}, .* must be finite"):
            factor(spoiled)


def test_a_boost_or_a_matching_does_not_hide_nan():
    with pytest.raises(ValueError, match="finite"):
        ilu0([[np.nan]], boost=(1e300, 1))
    with pytest.raises(ValueError, match="finite"):
        ilu0([[0.0, np.nan], [1, 1]], boost=(1, 1), shift="auto")
    with pytest.raises(ValueError, match="finite"):
        ilu([[1, np.nan], [0, 1]], matching=True)


@READERS
@pytest.mark.parametrize(
    ("A", "error", "message"),
    [
        (sp.csr_array((2, 3)), ValueError, r"\(2, 3\)"),
        (np.ones(3), ValueError, "square"),
        (np.ones((2, 2, 2)), ValueError, "square"),
        ([[1, 2], [3]], ValueError, "rectangular"),
        ((1, 2), ValueError, "tuple of 2"),
        (([1.0], [0.0], [0, 1]), TypeError, "integers"),
        (np.eye(2, dtype=object), TypeError, "object"),
        (None, TypeError, "A has dtype"),
        (np.ma.masked_equal(np.eye(2), 0), TypeError, "masked"),
        (aslinearoperator(np.eye(2)), TypeError, "linear operator"),
        (sp.coo_array((2**31, 2**31)), ValueError, "too large"),
    ],
)
def test_things_that_are_no_square_matrix(reader, A, error, message):
    with pytest.raises(error, match=message):
        reader(A)


@pytest.mark.parametrize(
    "keywords",
    [
        {"shift": "big"},
        {"shift": np.nan},
        {"shift": True},
        {"shift": 1j},
        {"modified": 1.5},
        {"modified": None},
        {"boost": 1},
        {"boost": (-1, 1)},
        {"boost": (1, 0)},
        {"boost": (1, 1j)},
        {"ordering": "metis"},
        {"ordering": None},
        {"ordering": [0, 1, 2]},
        {"ordering": [0, 1, 1, 3]},
        {"ordering": [1, 2, 3, 4]},
        {"ordering": [0.0, 1.0, 2.0, 3.0]},
        {"dtype": int},
        {"dtype": "tiny"},
        {"analysis": "yes"},
        {"schedule": "parallel"},
        {"workers": 0},
        {"workers": 1.5},
        {"fill": -1},
        {"fill": 0.5},
        {"max_fill": 0},
        {"max_fill": np.nan},
        {"matching": "no"},
    ],
    ids=str,
)
def test_bad_keywords_are_named(keywords, P):
    with pytest.raises((ValueError, TypeError), match=next(iter(keywords))):
        ilu(P, **keywords)
