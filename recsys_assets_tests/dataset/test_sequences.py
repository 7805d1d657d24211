import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from recsys_assets.dataset.sequences import Sequences

rows = st.lists(
    st.lists(st.tuples(st.integers(0, 9), st.integers(0, 7)), max_size=6).map(sorted), min_size=1, max_size=5
)


@settings(derandomize=True, deadline=None, database=None)
@given(rows, st.integers(0, 10))
def test_operations_equal_their_plain_python_versions(rows, limit):
    flat = np.array([pair for row in rows for pair in row], int).reshape(-1, 2)
    sequences = Sequences.of_lengths(np.array([len(row) for row in rows]), flat[:, 1], flat[:, 0])
    everyone, values = np.arange(len(rows)), [[value for _, value in row] for row in rows]

    counts = sequences.count_before(everyone, limit)
    assert counts.tolist() == [sum(time < limit for time, _ in row) for row in rows]
    recent = sequences.recent(everyone, counts, 3)[0]
    assert [row[row >= 0].tolist() for row in recent] == [v[:n][::-1][:3] for v, n in zip(values, counts, strict=True)]
    absent = sequences.first_absent(np.arange(8, dtype=np.int32), 4)
    assert [row[row >= 0].tolist() for row in absent] == [[v for v in range(8) if v not in row][:4] for row in values]
    assert sequences.take(everyone[::-1]).values.tolist() == [value for row in values[::-1] for value in row]
    assert sequences.with_values(everyone[:, None]).values.tolist() == [
        v for n, row in enumerate(values) for v in [*row, n]
    ]
    assert (sequences.transposed(8).matrix(len(rows)).toarray() == sequences.matrix(8).toarray().T).all()
