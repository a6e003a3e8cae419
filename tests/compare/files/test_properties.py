"""What is saved is read back exactly, and no file gives anything but a result or a ValueError."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from numpy.testing import assert_array_equal

from truedraw.compare.files import read_counts, read_data, read_draws

quick = settings(max_examples=50, derandomize=True, deadline=None, database=None)
dialects = st.sampled_from(
    [(",", "."), (";", ","), (";", "."), ("\t", "."), (" ", "."), ("|", ".")]
)
finite = st.floats(allow_nan=False, allow_infinity=False)
pieces = [
    *'0123456789,,;; \t\n\n\n".-e#[]é',
    "NA",
    "1.5",
    "mu",
    "a[1]",
    "chain",
    "iter",
    "name",
    "id",
]


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("files") / "table.csv"


@quick
@given(
    arrays(float, array_shapes(min_dims=3, max_dims=4, max_side=3)),
    dialects,
    st.booleans(),
    st.data(),
)
def test_draws_round_trip(path, draws, dialect, index, data):
    chain, draw = np.indices(draws.shape[:2]).reshape(2, -1)
    columns = {f"b{list(i)}": draws[:, :, *i].ravel() for i in np.ndindex(draws.shape[2:])}
    frame = pd.DataFrame({"chain": chain, "draw": draw, **columns})
    frame = frame[data.draw(st.permutations(list(frame)))]
    label = False if dialect[0] == " " else None
    frame.to_csv(
        path, sep=dialect[0], decimal=dialect[1], index=index, index_label=label, na_rep="NA"
    )
    assert_array_equal(read_draws(path).posterior.b, draws)


@quick
@given(st.lists(finite, min_size=1, max_size=30), st.integers(1, 6), dialects)
def test_wrapped_observations_round_trip(path, values, width, dialect):
    cells = [f"{value:.17e}".replace(".", dialect[1]) for value in values]
    rows = [dialect[0].join(cells[i : i + width]) for i in range(0, len(cells), width)]
    path.write_text("\n".join(rows))
    column = None if len(values) % width else "all"
    assert read_data(path, column).tolist() == values


@quick
@given(
    arrays(int, st.tuples(st.integers(1, 6), st.integers(2, 4)), elements=st.integers(0, 5000)),
    dialects,
)
def test_counts_round_trip(path, counts, dialect):
    frame = pd.DataFrame(counts).add_prefix("cell")
    frame.assign(label=counts[:, 0] % 3 * 1.0).to_csv(
        path, sep=dialect[0], decimal=dialect[1], index=False
    )
    table = read_counts(path)
    pd.testing.assert_frame_equal(table.counts, frame)
    assert_array_equal(table.labels, counts[:, 0] % 3)


@settings(quick, max_examples=200)
@given(st.lists(st.sampled_from(pieces), max_size=30).map("".join).map(str.encode) | st.binary())
def test_any_file_is_read_or_refused_by_name(path, content):
    path.write_bytes(content)
    for read in read_data, read_counts, read_draws:
        with warnings.catch_warnings(action="ignore"):
            try:
                read(path)
            except ValueError as error:
                assert path.name in str(error)
