import numpy as np
import pytest

from mpcrbf import Dataset

K = np.arange(7.0)


def test_windows_match_rows_written_by_hand_for_unequal_lags_and_a_delay():
    data = Dataset(u=10 + K, y=K, d=20 + K)
    x, y = data.windows({"y": 2, "u": 3, "d": 1}, delays={"u": 2})
    assert x.tolist() == [[4, 3, 12, 11, 10, 24], [5, 4, 13, 12, 11, 25]]
    assert y.tolist() == [[5], [6]]


def test_no_window_spans_a_gap():
    x, y = Dataset(u=K, y=np.where(K == 3, np.nan, K)).windows(2)
    assert (x.tolist(), y.tolist()) == ([[1, 0, 1, 0], [5, 4, 5, 4]], [[2], [6]])


def test_a_dataset_keeps_its_own_copy():
    u = K.copy()
    data = Dataset(u=u, y=K)
    u[0] = 99
    assert data.u[0, 0] == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"u": K[:5], "y": K}, "u has 5 rows and y has 7"),
        ({"u": K, "y": K, "dt": 0}, "dt must be"),
        ({"u": K, "y": K, "inputs": ["a", "b"]}, "1 columns but 2 names"),
        ({"u": K, "y": K, "inputs": ["a"], "outputs": ["a"]}, "used twice"),
        ({"u": K, "y": np.where(K == 2, np.inf, K)}, "infinite in row 2"),
        ({"u": ["a"] * 7, "y": K}, "must hold numbers"),
    ],
)
def test_bad_arrays_are_refused_with_the_cause(arguments, message):
    with pytest.raises(ValueError, match=message):
        Dataset(**arguments)
