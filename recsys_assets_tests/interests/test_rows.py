import numpy as np
from scipy import sparse

from recsys_assets.interests.rows import normalised, strongest


def test_strongest_keeps_each_row_s_largest_and_the_first_of_equals():
    matrix = sparse.csr_array(np.array([[1, 4, 2, 3], [0, 0, 0, 0], [0, 5, 0, 0], [1, 1, 1, 1]], np.float32))
    assert strongest(matrix, 2).toarray().tolist() == [[0, 4, 0, 3], [0, 0, 0, 0], [0, 5, 0, 0], [1, 1, 0, 0]]


def test_sorting_a_normalised_matrix_leaves_its_source_alone():
    matrix = sparse.csr_array(([3.0, 1.0], [1, 0], [0, 2, 2]), (2, 2))
    shares = normalised(matrix)
    shares.sort_indices()
    assert shares.toarray().tolist() == [[0.25, 0.75], [0, 0]]
    assert matrix.toarray().tolist() == [[1, 3], [0, 0]]
