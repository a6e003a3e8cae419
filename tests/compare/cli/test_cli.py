import io
import json
import subprocess
import sys
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pytest
from pytest import approx

from truedraw.models import Normal

PRIOR = "--mu0 0 --a0 2 --b0 2"


def test_the_main_job(cli):
    code, out, err = cli(
        "compare normal", PRIOR, "--report report.html --save fits --seed 1 --json"
    )
    result = json.loads(out)
    verdicts = {name: fit["verdict"] for name, fit in result["fits"].items()}
    assert (code, result["verdict"]) == (0, "agrees") and "reference by PyMC" in err
    assert verdicts == {
        "pymc": "reference",
        "exact": "reference",
        "gibbs": "agrees",
        "metropolis": "agrees",
        "cavi": "approximate",
        "rejection": "agrees",
    }
    assert "built-in example" in result["notes"][0] and "InverseGamma(2, 2)" in result["prior"]
    page = Path("report.html").read_text(encoding="utf-8")
    assert "Verdict: agrees" in page and "Seed: 1." in page and "nutpie" in page
    for name in "pymc", "gibbs":
        mu = result["fits"][name]["parameters"]["mu"]
        assert abs(mu["mean"] - 5.038943) < 5 * mu["mcse"]
        assert az.summary(az.from_netcdf(f"fits/{name}.nc")).loc["mu", "mean"] == approx(mu["mean"])


@pytest.mark.parametrize("model", ["g2", "dirichlet-multinomial", "log-odds", "rayleigh"])
def test_each_model_has_an_example(cli, model):
    code, out, _ = cli("compare", model, "--reference exact --seed 1")
    assert code == 0 and out.startswith("Verdict: agrees") and "Prior:" in out


def test_lists_starts_and_data_files(cli):
    Path("x.csv").write_text("id;height\na;1,5\nb;2,5\nc;5,0\nd;3,0\n")
    code, out, _ = cli(
        "compare normal --samplers gibbs metropolis x.csv --init mu=0 sigma2=1 mu=9,sigma2=2",
        "--draws 1e2 --reference exact --json",
    )
    fits = json.loads(out)["fits"]
    assert code == 3 and list(fits) == ["exact", "gibbs", "metropolis"]
    assert (
        fits["gibbs"]["chains"],
        fits["gibbs"]["draws"],
        fits["exact"]["parameters"]["mu"]["mean"],
    ) == (2, 100, 3)


@pytest.fixture
def draws(cli):
    frame = Normal(Normal.example()).exact().draw(1500, rng=1).posterior.to_dataset().to_dataframe()
    frame.to_csv("right.csv")
    frame.assign(sigma2=np.sqrt(frame["sigma2"])).to_csv("wrong.csv")
    frame.rename(columns={"mu": "m", "sigma2": "v"}).to_csv("renamed.csv")
    frame.groupby("chain").head(60).to_csv("short.csv")


@pytest.mark.parametrize(
    ("arguments", "code", "said"),
    [
        ("right.csv --model normal", 0, "Verdict: agrees"),
        ("wrong.csv --model normal", 1, "matches as an"),
        ("short.csv --model normal", 3, "more draws"),
        ("renamed.csv --model normal --map m=mu v=sigma2", 0, "agrees"),
        ("wrong.csv --model normal --var mu", 0, "agrees"),
        ("wrong.csv --against right.csv --json", 1, '"draws": {"verdict": "differs"'),
    ],
)
def test_check(cli, draws, arguments, code, said):
    found, out, _ = cli("check", arguments)
    assert found == code and said in " ".join(out.split())


def test_check_against_a_pymc_file(cli):
    Path("model.py").write_text(
        "import pymc as pm\nprint('hello')\nwith pm.Model() as m:\n    pm.Normal('x', 3, 2)\n"
    )
    np.savez("draws.npz", x=np.random.default_rng(1).normal(3, 2, (4, 1000)))
    code, out, _ = cli("check draws.npz --pymc model.py:m --json")
    assert code == 0 and json.loads(out)["fits"]["pymc"]["verdict"] == "reference"


def test_calibrate(cli):
    file = Path(__file__).parents[2] / "calibration_samplers.py"
    code, out, _ = cli(
        "calibrate", Path(f"{file}:prior"), "--model normal", PRIOR, "--runs 100 --seed 1 --json"
    )
    assert code == 1 and json.loads(out)["causes"][0]["fault"] == "ignores-data"
    code, _, err = cli("calibrate", Path(f"{file}:exact"), "--model normal")
    assert code == 2 and "improper" in err


def test_classify_the_shared_digits(cli, shared):
    files = shared / "data" / "digits-train.csv", shared / "data" / "digits-test.csv"
    code, out, _ = cli("classify", *files, "--block block10")
    assert code == 0 and out.startswith("1597 right and 199 wrong") and "exceeds 16" in out
    result = json.loads(cli("classify", *files, "--rule predictive --json")[1])
    assert result["right"] == 1598 and result["share_replicated_above"] > 0.01


def test_classify_the_built_in_digits(cli):
    code, out, _ = cli("classify --report digits.html --probabilities p.csv")
    table = pd.read_csv("p.csv")
    assert code == 0 and out.startswith(f"{(table['predicted'] == table['actual']).sum()} right")
    assert table.filter(like="p(").sum(axis=1).to_numpy() == approx(1)
    assert Path("digits.html").read_text(encoding="utf-8").count("<img") == 3


def test_classify_any_count_table(cli):
    Path("train.csv").write_text("kind,cat,dog\nfeline,9,1\nfeline,7,0\ncanine,1,8\n")
    Path("test.csv").write_text("dog,cat,kind\n5,0,canine\n0,4,feline\n1,1,bird\n")
    Path("new.csv").write_text("cat,dog\n0,5\n6,1\n")
    result = json.loads(cli("classify train.csv test.csv --json")[1])
    assert (result["right"], result["wrong"]) == (2, 1) and "bird" in result["notes"][-1]
    text = " ".join(cli("classify train.csv test.csv")[1].split())
    assert "Data: train.csv to train, and test.csv to test" in text
    assert "test rows right wrong predicted canine 1 1 1 0 " in text and "bird 0 1 0 1 0" in text
    assert json.loads(cli("classify train.csv new.csv --json")[1])["predicted"] == [
        "canine",
        "feline",
    ]


def test_smooth(cli):
    Path("y.txt").write_text("1\n3\n2\n5\n4\n7\n")
    expected = [1.214869, 2.166833, 3.011361, 4.057604, 5.109029, 6.440303]
    for method in "direct", "gauss-seidel":
        code, out, _ = cli("smooth y.txt --lam 2 --method", method)
        curve = pd.read_csv(io.StringIO(out))
        assert code == 0 and curve["theta"].tolist() == approx(expected, abs=1e-6)
        assert (curve["lower"] < curve["theta"]).all()
    assert sorted(path.name for path in Path().glob("*.png")) == ["smooth-2.png", "smooth.png"]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("compare normal --mu0 0", "a0 and b0 not given"),
        ("compare normal --lam 3", "--lam is not an option of normal"),
        ("compare normal absent.txt", "absent.txt"),
        ("compare normal constant.txt", "constant data"),
        ("compare normal empty.txt", "empty.txt"),
        ("compare g2 negative.txt", "must be positive"),
        ("compare g2 --a big", "a number or 'unknown'"),
        ("compare log-odds --successes 3", "together"),
        ("compare normal --draws 0", "at least 1"),
        ("compare normal --draws 1e12", "GB of memory"),
        ("compare normal --draws many", "not a whole number"),
        ("compare normal --init mu", "NAME=VALUE"),
        ("compare normal --alpha 2", "alpha must be"),
        ("compare normal --report constant.txt/r.html", "not a folder"),
        ("compare normal --report r.pdf", "must end in"),
        ("compare normal --save constant.txt", "not a folder"),
        ("compare poisson", "is not one of"),
        ("check renamed.csv --model normal", "--map m=mu v=sigma2"),
        ("check right.csv", "exactly one reference"),
        ("check right.csv --model normal --report right.csv", "one of the inputs"),
        ("check right.csv --pymc broken.py:model", "broken.py, line 2 raised ZeroDivisionError"),
        ("check right.csv --pymc broken", "FILE.py:NAME"),
        ("classify right.csv", "both TRAIN and TEST"),
        ("smooth negative.txt --lam 1 --output negative.txt", "one of the inputs"),
        ("smooth --lam 1 --output /dev/stdout", "not an ordinary file"),
        ("classify --report q.csv --probabilities q.csv", "the same name"),
        ("smooth --lam -1", "lam must be"),
    ],
)
def test_bad_input_is_one_clear_message(cli, draws, arguments, said):
    for name, text in {
        "constant.txt": "2\n2\n2\n",
        "empty.txt": "",
        "negative.txt": "1\n-2\n7\n",
        "broken.py": "\n1 / 0",
    }.items():
        Path(name).write_text(text)
    before = {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}
    code, out, err = cli(arguments)
    assert (code, out) == (2, "") and said in err and "Traceback" not in err
    assert before == {path: path.read_bytes() for path in Path().iterdir() if path.is_file()}


def in_new_process(arguments, before="", after=""):
    script = f"import sys\n{before}\nfrom truedraw.compare.cli import run\n"
    script += f"code = run({arguments.split()})\n{after}\nsys.exit(code)"
    return subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=False
    )


def test_nothing_heavy_is_imported_or_compiled_until_needed(cli):
    loaded = "print(sorted({'numpy', 'pymc', 'matplotlib'} & set(sys.modules)))"
    assert in_new_process("--help", after=loaded).stdout.endswith("[]\n")
    assert cli("compare normal --reference exact --seed 1")[0] == 0  # fills the disk cache
    again = in_new_process("compare normal --reference exact --seed 1", after=loaded)
    assert again.stdout.endswith("['numpy']\n") and "Compiling" not in again.stderr


@pytest.mark.skipif(sys.platform != "linux", reason="memory caps are read on Linux only")
def test_a_memory_cap_is_respected_before_sampling():
    cap = "import resource; resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))"
    result = in_new_process("compare normal --draws 2e7 --reference exact", before=cap)
    assert result.returncode == 2 and "GB of memory" in result.stderr
