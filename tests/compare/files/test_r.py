"""Files that R wrote (see r/write.R) have the values that were saved."""

import gzip
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from truedraw.compare import read_draws

R = Path(__file__).parent / "r"
MU = 100.5 + 10 * np.arange(1, 3)[:, None] + np.arange(1, 9)
B = MU[..., None, None] + np.array([[100, 300, 500], [200, 400, 600]])
POSTERIOR = [f"draws_{kind}.rds" for kind in ("array", "matrix", "df", "list", "rvars")]
OTHERS = "array mcmc_list coda_array coda_matrix lists frame"


def assert_holds(tree, **expected):
    assert set(tree.posterior.data_vars) == set(expected)
    for name, values in expected.items():
        assert_array_equal(tree.posterior[name].values, values)


@pytest.mark.parametrize(
    "name",
    [
        *POSTERIOR,
        *(f"{name}.rds" for name in OTHERS.split()),
        *("one_fit.RData", "two_fits.rda:draws", "two_fits.rda:chains", "chains.json"),
    ],
)
def test_every_object_gives_the_same_chains(name):
    tree = read_draws(R / name)
    assert_holds(tree, mu=MU, B=B)
    if name in POSTERIOR:
        assert_array_equal(tree.sample_stats["log_weight"].values.ravel(), -np.arange(1, 17) / 4)


def test_objects_without_names():
    assert_holds(read_draws(R / "vector.rds"), x=MU[:1])
    assert_holds(read_draws(R / "mcmc_vector.rds"), x=MU[:1])
    assert_holds(read_draws(R / "matrix.rds"), V1=MU[:1], V2=MU[:1] + 100, V3=MU[:1] + 200)


def test_objects_are_chosen_from_a_workspace():
    assert_holds(read_draws(R / "workspace.RData:mu,beta"), mu=MU[:1], beta=B[:1, :, :, 0])
    assert_holds(read_draws(R / "workspace.RData:mu"), mu=MU[:1])
    notes = read_draws(R / "one_fit.RData").attrs["notes"]
    assert "y, update" in notes and "iterations 101 to 136, thinned by 5" in notes


def test_missing_values_of_every_type():
    nan = np.nan
    expected = {"σ": [[1.5, nan, np.inf]], "count": [[4, nan, 1]], "flag": [[1, nan, 0]]}
    assert_holds(read_draws(R / "missing.rds"), **expected)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("array_bare.rds", "8 x 2 x 7 that does not say which axis"),
        ("transposed.rds", "3 draws of 8 variables"),
        ("states.rds", r"do.call\(rbind"),
        ("fitted.rds", "class brmsfit.*as_draws_array"),
        ("two_fits.rda", "chains, draws. Choose by name, as in .*two_fits.rda:chains"),
        ("two_fits.rda:fit", "has no fit; it holds chains, draws"),
        ("workspace.RData", r"y \(3 rows\).*workspace.RData:mu,beta$"),
        ("workspace.RData:update", "no series of numbers"),
        ("absent.rds:mu", "cannot read"),
    ],
)
def test_what_is_unclear_is_refused(name, message):
    with pytest.raises(ValueError, match=message):
        read_draws(R / name)


def test_damaged_and_other_compressed_files(tmp_path):
    for name in "draws_df.rds", "vector.rds", "array.rds":
        (tmp_path / name).write_bytes((R / name).read_bytes()[:-24])
        with pytest.raises(ValueError, match="cannot read"):
            read_draws(tmp_path / name)
    (tmp_path / "a.csv.gz").write_bytes(gzip.compress(b"mu\n1.5\n"))
    with pytest.raises(ValueError, match="compressed text"):
        read_draws(tmp_path / "a.csv.gz")


def test_posteriordb_files(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.json.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(R / "chains.json", "a.json")
    assert_holds(read_draws(tmp_path / "a.json.zip"), mu=MU, B=B)
    (path := tmp_path / "a.json").write_text('{"mu": [1.5, "NA", null, "-Inf"]}')
    assert_holds(read_draws(path), mu=[[1.5, np.nan, np.nan, -np.inf]])
    for text, message in [
        ('[{"a": [1, 2], "b": [1]}]', "2 draws of a and 1 of b"),
        ('{"N": 8}', "N is not a list of numbers"),
        ('{"a": [[1, 2], [3, 4]]}', "a is not a list of numbers"),
        ("[1, 2]", "no named variables"),
        ("[{", "cannot read"),
    ]:
        path.write_text(text)
        with pytest.raises(ValueError, match=message):
            read_draws(path)


def test_a_file_a_variable(tmp_path):
    mu, tau, beta = (R / f"{name}.csv" for name in ("mu", "tau", "beta"))
    scalars = {"mu": MU[:1], "tau": MU[:1] + 300}
    assert_holds(read_draws(mu, tau, beta), **scalars, beta=B[:1, :, :, 0])
    assert_holds(read_draws(mu, tau, expected=["mu", "tau"]), **scalars)
    assert read_draws(mu, tau, expected=["theta"]).posterior["x"].shape == (2, 8)
    with pytest.raises(ValueError, match="could be a chain or a variable"):
        read_draws(mu, tau)

    numbered = [shutil.copy(x, tmp_path / f"b{i}.csv") for i, x in enumerate([mu, tau])]
    assert read_draws(*numbered).posterior["x"].shape == (2, 8)
    assert_holds(read_draws(*numbered, expected=["b0", "b1"]), b0=MU[:1], b1=MU[:1] + 300)


def test_files_with_different_headers_are_variables(tmp_path):
    (tmp_path / "1.csv").write_text("chain,a\n1,0.5\n1,1.5\n2,2.5\n2,3.5\n")
    (tmp_path / "2.csv").write_text("chain,b\n1,4.5\n1,5.5\n2,6.5\n2,7.5\n")
    assert_holds(read_draws(tmp_path), a=[[0.5, 1.5], [2.5, 3.5]], b=[[4.5, 5.5], [6.5, 7.5]])
    (tmp_path / "2.csv").write_text("b\n4.5\n5.5\n6.5\n")
    with pytest.raises(ValueError, match=r"2 \+ 2 draws and 3 draws"):
        read_draws(tmp_path)
