import numpy as np
from scipy import sparse

from recsys_assets.interests.rows import normalised, strongest
from recsys_assets_tests.interests import plain


def test_strongest_keeps_each_row_s_largest_and_the_first_of_equals():
    matrix = sparse.csr_array(np.array([[1, 4, 2, 3], [0, 0, 0, 0], [0, 5, 0, 0], [1, 1, 1, 1]], np.float32))
    assert strongest(matrix, 2).toarray().tolist() == [[0, 4, 0, 3], [0, 0, 0, 0], [0, 5, 0, 0], [1, 1, 0, 0]]
    random = np.random.default_rng(0).integers(6, size=(50, 20)).astype(np.float32)
    assert np.array_equal(strongest(sparse.csr_array(random), 7).toarray(), plain.top_k(random, 7))


def test_sorting_a_normalised_matrix_leaves_its_source_alone():
    matrix = sparse.csr_array(([3.0, 1.0], [1, 0], [0, 2, 2]), (2, 2))
    fractions = normalised(matrix)
    fractions.sort_indices()
    assert fractions.toarray().tolist() == [[0.25, 0.75], [0, 0]]
    assert matrix.toarray().tolist() == [[1, 3], [0, 0]]
