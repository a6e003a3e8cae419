"""Draws read from every supported layout have the values that were saved."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_array_equal

from truedraw.compare.files import frame_to_draws, read_draws, source

SHARED = Path(__file__).parents[4] / "shared" / "draws"
MU, SIGMA = np.random.default_rng(1).gamma(2, size=(2, 2, 6))
THETA = np.random.default_rng(2).normal(size=(2, 6, 2, 3))
POSTERIOR = xr.Dataset(
    {"mu": (("chain", "draw"), MU), "sigma": (("chain", "draw"), SIGMA)},
    {"chain": [1, 2], "draw": np.arange(1, 7)},
)
WIDE = POSTERIOR.to_dataframe().reset_index()


@pytest.fixture
def write(tmp_path):
    def write(text, name="draws.csv"):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return tmp_path / name

    return write


def assert_posterior(tree, **expected):
    assert set(tree.posterior.data_vars) == set(expected)
    for name, values in expected.items():
        assert tree.posterior[name].dims[:2] == ("chain", "draw")
        assert_array_equal(tree.posterior[name], values)


def side_by_side(pattern):
    pairs = [("mu", MU), ("sigma", SIGMA)]
    return pd.DataFrame({pattern.format(c + 1, n): v[c] for n, v in pairs for c in (0, 1)})


LAYOUTS = {
    "pandas": WIDE.to_csv(index=False),
    "pandas with index": WIDE.to_csv(),
    "resaved index": WIDE.reset_index(names="Unnamed: 0").to_csv(),
    "row names last": WIDE.assign(**{"": range(12)}).to_csv(index=False),
    "write.csv2": WIDE.to_csv(sep=";", decimal=","),
    "write.table": WIDE.to_csv(sep=" ", index_label=False, quoting=2),
    "write.table, decimal comma": WIDE.to_csv(sep=" ", index_label=False, decimal=","),
    "aligned": WIDE.to_string(float_format="{:.17g}".format),
    "quoted decimal commas": WIDE.to_csv(decimal=","),
    "shuffled": WIDE.sample(frac=1, random_state=1).to_csv(),
    "draws_df": WIDE.set_axis([".chain", ".iteration", "mu", "sigma"], axis=1)
    .assign(**{".draw": range(1, 13)})
    .to_csv(),
    "coda's as.matrix": WIDE.set_axis(["CHAIN", "ITER", "mu", "sigma"], axis=1).to_csv(),
    "named chains": WIDE.assign(chain="run " + WIDE.chain.astype(str)).to_csv(),
    "no iteration": WIDE.drop(columns="draw").to_csv(index=False),
    "restarting iteration": WIDE.drop(columns="chain").to_csv(index=False),
    "restarting index": WIDE.set_index("draw").rename_axis(None)[["mu", "sigma"]].to_csv(),
    "draws_array": side_by_side("X{}.{}").to_csv(),
    "rstan": side_by_side("chain:{}.{}").to_csv(),
    "long": WIDE.melt(["chain", "draw"], var_name="Parameter").to_csv(),
    "long, no iteration": WIDE.drop(columns="draw").melt("chain").to_csv(index=False),
    "ArviZ": WIDE.rename(columns=lambda n: ("posterior", n) if n in POSTERIOR.data_vars else n)
    .assign(**{"('sample_stats', 'energy')": 1.5, "('log_likelihood', 'y[0]', 0)": 2.5})
    .to_csv(),
    "title and empty rows": "Run 7, 2024\n\n" + WIDE.to_csv().replace("\n", ",\n,,,,,\n \n"),
    "savetxt header": "# " + WIDE.to_csv(sep=" ", index=False),
    "byte-order mark": "\ufeff" + WIDE.to_csv(index=False, lineterminator="\r\n"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_table_layouts(write, layout):
    assert_posterior(read_draws(write(LAYOUTS[layout])), mu=MU, sigma=SIGMA)


def test_a_file_a_chain_and_a_folder(write, tmp_path):
    first = write(WIDE[:6][["mu", "sigma"]].to_csv(), "chain2.csv")
    second = write(WIDE[6:][["sigma", "mu"]].to_csv(), "chain10.csv")
    write("Sampling done", "log.txt")
    for paths in (first, second), ([first, str(second)],), (tmp_path,):
        assert_posterior(read_draws(*paths), mu=MU, sigma=SIGMA)
    with pytest.raises(ValueError, match="given twice"):
        read_draws(first, first)
    with pytest.raises(ValueError, match=r"differ in their variables \(sigma\)"):
        read_draws(first, write("mu\n1.5\n"))
    write(WIDE.to_csv())
    with pytest.raises(ValueError, match="not a file a chain"):
        read_draws(tmp_path)


def test_unnamed_columns(write, tmp_path):
    np.savetxt(tmp_path / "one.txt", MU[0])
    assert_posterior(read_draws(tmp_path / "one.txt"), x=MU[:1])
    assert_posterior(read_draws(write(pd.Series(MU[0]).to_csv())), x=MU[:1])
    np.savetxt(tmp_path / "two.txt", MU.T)
    for path in tmp_path / "two.txt", write(pd.DataFrame(MU.T).to_csv(index=False)):
        assert_posterior(read_draws(path), V1=MU[:1], V2=MU[1:])
    assert_posterior(read_draws(write(WIDE.to_csv(header=False, index=False))), V3=MU, V4=SIGMA)
    assert_posterior(
        read_draws(write(pd.DataFrame({"chain1": MU[0], "chain2": MU[1]}).to_csv())), x=MU
    )


@pytest.mark.parametrize(
    "pattern", ["theta.{}.{}", "theta[{},{}]", "theta[{}, {}]", "theta.{}.{}."]
)
@pytest.mark.parametrize("quoted", [True, False])
def test_arrays_are_assembled_in_index_order(write, pattern, quoted):
    cells = [(1, 2), (0, 0), (1, 0), (0, 2), (0, 1), (1, 1)]
    frame = pd.DataFrame({pattern.format(i + 1, j + 9): THETA[0, :, i, j] for i, j in cells})
    text = frame.assign(**{"sigma.y": MU[0], "sigma.2": MU[1]}).to_csv()
    tree = read_draws(write(text if quoted else text.replace('"', "")))
    assert_posterior(tree, theta=THETA[:1], **{"sigma.y": MU[:1], "sigma.2": MU[1:]})
    assert list(tree.posterior.theta_dim_1) == [9, 10, 11]


def test_labels_are_aligned_between_files(write):
    first = write('"pi[b, x]","pi[a, x]"\n0.25,0.75\n', "1.csv")
    tree = read_draws(first, write('"pi[a, x]","pi[b, x]"\n0.6,0.4\n', "2.csv"))
    assert_array_equal(tree.posterior.pi.sel(pi_dim_0="a", pi_dim_1="x"), [[0.75], [0.6]])


def test_an_incomplete_array_stays_as_scalars(write):
    tree = read_draws(write("L[1,1];L[2,1];L[2,2]\n1.5;2.5;3.5\n"))
    assert_posterior(tree, **{"L[1,1]": [[1.5]], "L[2,1]": [[2.5]], "L[2,2]": [[3.5]]})
    assert "do not fill an array" in tree.attrs["notes"]


def test_xarray_long_frame(write):
    frame = POSTERIOR.assign(theta=(("chain", "draw", "k", "school"), THETA))
    frame = frame.assign_coords(school=["c", "a", "b"]).to_dataframe()
    for tree in frame_to_draws(frame), read_draws(write(frame.to_csv())):
        assert_posterior(tree, mu=MU, sigma=SIGMA, theta=THETA)
        assert list(tree.posterior.theta_dim_1) == ["c", "a", "b"]


def test_statistics_and_text_are_not_parameters(write):
    extra = {"lp__": -1.5, "divergent__": 1, "Deviance": 2.0, ".log_weight": 0.0, "who": "me"}
    tree = read_draws(write(WIDE.assign(**extra).to_csv()))
    assert_posterior(tree, mu=MU, sigma=SIGMA)
    assert set(tree.sample_stats.data_vars) == {"lp", "diverging", "deviance", "log_weight"}
    assert tree.sample_stats.diverging.dtype == bool
    assert "who" in tree.attrs["notes"]


def test_names_of_indices_can_hold_draws(write):
    tree = read_draws(write("chain,draw,X,z\n0.5,1.5,3,TRUE\n0.25,2.5,1,FALSE\n"))
    assert_posterior(tree, chain_=[[0.5, 0.25]], draw_=[[1.5, 2.5]], X=[[3, 1]], z=[[1, 0]])


def test_non_finite_values_are_kept(write):
    tree = read_draws(write("a,b\nNA,Inf\n1.5,-inf\nNaN,+2.5D-1\n"))
    assert_posterior(tree, a=[[np.nan, 1.5, np.nan]], b=[[np.inf, -np.inf, 0.25]])


def test_unequal_chains_are_cut(write):
    with pytest.warns(UserWarning, match="4 to 6 draws"):
        tree = read_draws(write(WIDE[:10].to_csv()))
    assert_posterior(tree, mu=MU[:, :4], sigma=SIGMA[:, :4])
    assert "kept the first 4" in tree.attrs["notes"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no rows of numbers"),
        ("mu,sigma\n", "no rows of numbers"),
        ("a,b,c\n1.5,2.5,3.5\n\n1.5,2.", "line 4: 2 cells .* cut off"),
        ("a,b\n1.5,2.5\n1.5,\n", "line 3, column b: an empty cell"),
        ("a,b\n1.5,oops\n1.5,2.5\n1.5,2.5\n", "line 2, column b: 'oops'"),
        ("a,b\n1.5,2.5\n#DIV/0!,2.5\n", "line 3, column a: '#DIV/0!'"),
        ("a,b\nkg,cm\n1.5,2.5\n", "line 2: .* one row of names"),
        ("a,b\n1.5,2.5,3.5\n1.5,2.5,3.5\n", "3 cells under 2 names"),
        ("a,b,c\n1.5,2.5\n1.5,2.5\n", "2 cells under 3 names"),
        ("a,a\n1.5,2.5\n", "two columns named 'a'"),
        ("chain,iter,a\n1,1,0.5\n1,2,0.6\n1,2,0.7\n", "line 4: iteration 2"),
        ("iter,name,value\n1,a,0.5\n1,b,0.6\n2,a,0.7\n", "line 4: iteration 2"),
        ("chain,a\n1,0.5\nNA,0.6\n", "line 3: chain is missing"),
        ("lp__\n1.5\n", "no draws of a parameter"),
    ],
)
def test_bad_tables(write, text, message):
    with pytest.raises(ValueError, match=f"draws.csv.*{message}"):
        read_draws(write(text))


def test_unreadable_files(write, tmp_path, monkeypatch):
    with pytest.raises(ValueError, match=r"cannot read .*absent\.csv"):
        read_draws(tmp_path / "absent.csv")
    (tmp_path / "wide.csv").write_text("mu\n1.5\n", encoding="utf-16")
    with pytest.raises(ValueError, match="not UTF-8"):
        read_draws(tmp_path / "wide.csv")
    monkeypatch.setattr(source, "MAX_TEXT_BYTES", 10)
    with pytest.raises(ValueError, match="over the limit"):
        read_draws(write(WIDE.to_csv()))


@pytest.mark.parametrize(
    ("settings", "warmup"),
    [
        ("save_warmup = 0 (Default)", 0),
        ("save_warmup = false", 0),
        ("save_warmup = 1", 3),
        ("save_warmup = true\n#   thin = 2", 2),
        ("save_warmup = 1\n#   algorithm = fixed_param", 0),
    ],
)
def test_cmdstan_warmup(write, settings, warmup):
    rows = [f"-1,0,{value}\n" for value in MU[0]]
    rows.insert(warmup, "# Adaptation terminated\n# 0.5, 0.25\n")
    header = f"# stan_version_major = 2\n#   num_warmup = 3\n#   {settings}\nlp__,divergent__,v.1\n"
    tree = read_draws(write(header + "".join(rows) + "\n# Elapsed Time: 1 seconds\n"))
    assert_posterior(tree, v=MU[:1, warmup:, None])
    assert ("warmup_posterior" in tree) == bool(warmup)
    if warmup:
        assert_array_equal(tree.warmup_posterior.v[0, :, 0], MU[0, :warmup])


def coda_chain(chain):
    return "".join(f"{i + 101}  {v}\n" for draws in (MU, SIGMA) for i, v in enumerate(draws[chain]))


def test_coda(write, tmp_path):
    first, second = (write(coda_chain(c), f"CODAchain{c + 1}.txt") for c in (0, 1))
    with pytest.raises(ValueError, match="give its index file"):
        read_draws(first)
    index = write("mu 1 6\nsigma 7 12\n", "CODAindex.txt")
    for paths in [first, index, second], [index], [first, second], [tmp_path]:
        assert_posterior(read_draws(paths), mu=MU, sigma=SIGMA)
    write(coda_chain(1).rsplit("\n", 2)[0], second.name)
    with pytest.raises(ValueError, match=r"CODAchain2\.txt ends at line 11"):
        read_draws(index)


def test_coda_with_an_index_a_chain(write):
    chains = [write(coda_chain(c), f"run{c + 1}.out") for c in (0, 1)]
    indices = [
        write("b[1]\t1\t6\nb[2]\t7\t12\n", "run1.ind"),
        write("b[2] 1 6\nb[1] 7 12", "run2.ind"),
    ]
    expected = [np.c_[MU[0], SIGMA[0]], np.c_[SIGMA[1], MU[1]]]
    for paths in chains, indices, indices[::-1] + chains:
        assert_posterior(read_draws(paths), b=expected)


def test_numpy_files(tmp_path):
    npy, npz = tmp_path / "a.npy", tmp_path / "a.npz"
    np.savez(npz, mu=MU.astype("float32"), theta=THETA, lp__=MU, seed=7)
    tree = read_draws(npz)
    assert_posterior(tree, mu=MU.astype("float32"), theta=THETA)
    assert tree.posterior.mu.dtype == "float32"
    assert "seed" in tree.attrs["notes"]
    np.savez(npz, mu=MU[0], theta=THETA[0])
    assert_posterior(read_draws(npz), mu=MU[:1], theta=THETA[:1])
    for saved, expected in (MU, MU), (MU[0], MU[:1]):
        np.save(npy, saved)
        assert_posterior(read_draws(npy), x=expected)
    for saved in WIDE.to_records(index=False), np.rec.fromarrays([MU, SIGMA], names="mu,sigma"):
        np.save(npy, saved)
        assert_posterior(read_draws(npy), mu=MU, sigma=SIGMA)
    np.save(npy, MU.T)
    with pytest.raises(ValueError, match="6 chains of 2 draws"):
        read_draws(npy)
    npz.write_bytes(npz.read_bytes()[:100])
    with pytest.raises(ValueError, match=r"cannot read .*a\.npz"):
        read_draws(npz)


def test_nothing_is_unpickled(tmp_path):
    class Trace:
        def __reduce__(self):
            return Path.touch, (tmp_path / "unpickled",)

    np.save(tmp_path / "a.npy", np.array([Trace()]))
    np.savez(tmp_path / "a.npz", mu=np.array([Trace()]))
    (tmp_path / "a.pkl").write_bytes(pickle.dumps(Trace()))
    for name in "a.npy", "a.npz", "a.pkl":
        with pytest.raises(ValueError, match="pickle"):
            read_draws(tmp_path / name)
    assert not (tmp_path / "unpickled").exists()


def test_netcdf(tmp_path):
    path = tmp_path / "fit.nc"
    posterior = POSTERIOR.assign_attrs(sampling_time=2.0)
    groups = {"posterior": posterior, "warmup_posterior": -POSTERIOR.isel(draw=[0])}
    xr.DataTree.from_dict(groups | {"observed_data": xr.Dataset({"y": ("n", [1.5])})}).to_netcdf(
        path, engine="h5netcdf"
    )
    tree = read_draws(path)
    POSTERIOR.transpose().rename(draw="iteration").to_netcdf(path)  # the first is closed
    assert_posterior(tree, mu=MU, sigma=SIGMA)
    assert_array_equal(tree.warmup_posterior.mu, -MU[:, :1])
    assert tree.posterior.attrs["sampling_time"] == 2.0
    assert tree.observed_data.y == 1.5
    assert_posterior(read_draws(path), mu=MU, sigma=SIGMA)
    for chain in 0, 1:
        POSTERIOR.isel(chain=chain).to_netcdf(tmp_path / f"{chain}.nc")
    assert_posterior(read_draws(tmp_path / "0.nc", tmp_path / "1.nc"), mu=MU, sigma=SIGMA)
    xr.DataTree.from_dict({"prior": POSTERIOR}).to_netcdf(path, engine="h5netcdf")
    with pytest.raises(ValueError, match=r"no posterior group .*prior"):
        read_draws(path)


def test_frames():
    chains = [pd.DataFrame({"mu": MU[c], "sigma": SIGMA[c]}) for c in (0, 1)]
    indexed = WIDE.set_index(["chain", "draw"])
    for frame in WIDE, indexed, WIDE.convert_dtypes(), WIDE.astype(object), pd.concat(chains):
        before = frame.copy()
        assert_posterior(frame_to_draws(frame), mu=MU, sigma=SIGMA)
        pd.testing.assert_frame_equal(frame, before)
    assert_posterior(frame_to_draws(pd.concat(chains, keys=["a", "b"])), mu=MU, sigma=SIGMA)
    assert frame_to_draws(indexed.astype("float32")).posterior.mu.dtype == "float32"
    with pytest.raises(ValueError, match="row 1, column mu: 'oops'"):
        frame_to_draws(pd.DataFrame({"mu": [1.5, "oops", 2.5]}))
    with pytest.raises(ValueError, match="no draws"):
        frame_to_draws(pd.DataFrame())


@pytest.mark.skipif(not SHARED.exists(), reason="needs the outside sample files")
@pytest.mark.parametrize(
    ("pattern", "shape", "means"),
    [
        ("r/gibbs_chain*", (2, 1000), {"mu": 5.093569, "sigma2": 4.090356}),
        ("r/gibbs_csv2.csv", (2, 1000), {"mu": 5.093569, "sigma2": 4.090356}),
        ("r/gibbs_draws_df.csv", (2, 1000), {"mu": 5.093569, "sigma2": 4.090356}),
        ("r/gibbs_draws_array.csv", (2, 1000), {"mu": 5.093569, "sigma2": 4.090356}),
        ("r/CODA*", (2, 1000), {"mu": 5.08914, "sigma2": 4.08552}),
        ("cmdstanpy_bernoulli", (4, 100), {"theta": 0.2488}),
        ("cmdstanr_warmup", (2, 100), {"mu": 4.96036, "sigma": 3.06224}),
        ("bugs_line", (2, 200), {"alpha": 3.00254, "beta": 0.80131, "sigma": 1.08218}),
    ],
)
def test_files_written_by_other_programs(pattern, shape, means):
    posterior = read_draws(sorted(SHARED.glob(pattern))).posterior
    assert {v.shape for v in posterior.data_vars.values()} == {shape}
    found = {name: float(v.mean()) for name, v in posterior.data_vars.items()}
    assert found == pytest.approx(means, abs=1e-5)


def jags_run(write, stem, shift):
    """What JAGS writes for `monitor pD` and `monitor deviance, type(mean)` beside two variables."""
    for c in 0, 1:
        rows = (f"{i + 1}  {v + shift}\n" for x in (MU, SIGMA) for i, v in enumerate(x[c]))
        write("".join(rows), f"{stem}chain{c + 1}.txt")
    write("".join(f"{i + 1}  {v}\n" for i, v in enumerate(MU[0])), f"{stem}chain0.txt")
    write("pD 1 6\n", f"{stem}index0.txt")
    write("y[1] 3.17602\ny[2] 2.13603\n", f"{stem}table0.txt")
    return write("mu 1 6\nsigma 7 12\n", f"{stem}index.txt")


def test_coda_runs_in_one_folder_stay_apart(write, tmp_path):
    stems = ["", "run", "run2", "run_", "run_2", "run22", "run.v2", "chain", "index", "a+b"]
    indices = [jags_run(write, stem, shift) for shift, stem in enumerate(stems)]
    for shift, (stem, index) in enumerate(zip(stems, indices, strict=True)):
        chains = [tmp_path / f"{stem}chain{c}.txt" for c in range(3)]
        for paths in [index], chains, [index, *chains]:
            assert_posterior(read_draws(paths), mu=MU + shift, sigma=SIGMA + shift)
    with pytest.raises(ValueError, match="different runs"):
        read_draws(tmp_path)


def test_coda_pooled_monitors_are_not_a_chain(write, tmp_path):
    jags_run(write, "CODA", 0)
    assert_posterior(tree := read_draws(tmp_path), mu=MU, sigma=SIGMA)
    assert "pooled" in tree.attrs["notes"]
    assert_posterior(read_draws(tmp_path / "CODAindex0.txt"), pD=MU[:1])


@pytest.mark.parametrize(
    ("index", "chain"), [("codaIndex.txt", "coda{}.txt"), ("jags.ind", "jags{}.out")]
)
def test_coda_as_bugs_names_it(write, index, chain):
    for c in 0, 1:
        write(coda_chain(c), chain.format(c + 1))
    assert_posterior(read_draws(write("mu 1 6\nsigma 7 12\n", index)), mu=MU, sigma=SIGMA)


def under(header, values):
    return pd.DataFrame(np.column_stack(values), columns=header.split()).to_csv()


def test_chains_as_r_flattens_them(write):
    """The headers are those of write.csv(as.array(chains)) and of data.frame(list_of_chains)."""
    columns = MU[0], SIGMA[0], MU[1], SIGMA[1]
    for header in "mu.1 sigma.1 mu.2 sigma.2", "mu sigma mu.1 sigma.1":
        assert_posterior(read_draws(write(under(header, columns))), mu=MU, sigma=SIGMA)
    vector = read_draws(write(under("b.1..1 b.2..1 b.1..2 b.2..2", columns)))
    assert_posterior(vector, b=np.stack([MU, SIGMA], axis=-1))

    for header, shapes in [
        ("mu.1 mu.2 sigma.1 sigma.2", {(1, 6, 2)}),
        ("b.1.1 b.2.1 b.1.2 b.2.2", {(1, 6, 2, 2)}),
    ]:
        posterior = read_draws(write(under(header, columns))).posterior
        assert {variable.shape for variable in posterior.values()} == shapes
    with pytest.raises(ValueError, match=r"mu\.1, mu\.2 are laid out as R's as\.array"):
        read_draws(write(under("mu.1 sigma.1 mu.2 sigma.2", [MU[0] + 50, *columns[1:]])))


@pytest.mark.parametrize("form", ["NETCDF3_CLASSIC", "NETCDF3_64BIT"])
def test_netcdf_without_hdf5(tmp_path, form):
    saved = POSTERIOR.assign(theta=(("chain", "draw", "k"), THETA[..., 0]))
    saved.assign_coords(k=[b"a", b"b"]).to_netcdf(tmp_path / "a.nc", format=form, engine="scipy")
    tree = read_draws(tmp_path / "a.nc")
    assert_posterior(tree, mu=MU, sigma=SIGMA, theta=THETA[..., 0])
    assert list(tree.posterior.k) == ["a", "b"]


@pytest.mark.parametrize("name", ["1/sigma2", "2*mu", "1-p", "-2*log(L)", "1/(a+b)"])
def test_a_formula_names_a_lone_column(write, name):
    (variable,) = read_draws(
        write(pd.DataFrame({name: MU[0]}).to_csv(index=False))
    ).posterior.values()
    assert_array_equal(variable, MU[:1])


@pytest.mark.parametrize("name", ["log_weight", ".log_weight"])
def test_log_weights_are_kept(write, name):
    tree = read_draws(write(WIDE.rename(columns={"sigma": name}).to_csv()))
    assert_array_equal(tree.sample_stats.log_weight, SIGMA)
