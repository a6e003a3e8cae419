"""The command as a process, in surroundings that it does not control."""

import os
import subprocess
import sys

import click
import numpy as np
import pandas as pd
import pytest
from scipy import stats

from truedraw import compare
from truedraw.compare.cli import run

MAIN = [sys.executable, "-c", "from truedraw.compare.cli import main; main()"]
CHECK = ["check", "a.csv", "--against", "b.csv"]


@pytest.fixture
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = np.random.default_rng(1).normal(size=(2, 3000, 3))
    for name, draws in zip("ab", values, strict=True):
        frame = pd.DataFrame(draws, columns=["1/τ", "m/s[1]", "m/s[2]"])
        frame.to_csv(f"{name}.csv", index=False)


def test_no_reader_and_a_narrow_encoding_change_nothing(files, tmp_path):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [*MAIN, *CHECK, "--report", "r.json"],
        stdout=writer,
        stderr=writer,
        env=os.environ | {"PYTHONIOENCODING": "cp437"},
    )
    os.close(writer)
    assert done.returncode == 0 and (tmp_path / "r.json").exists()


@pytest.mark.parametrize("library", ["click", "lazy_loader", "numpy"])
@pytest.mark.parametrize("fault", ["ImportError('broken')", "SystemExit(1)"])
def test_a_broken_library_is_not_a_verdict(files, tmp_path, library, fault):
    (tmp_path / f"{library}.py").write_text(f"raise {fault}")  # -c puts this folder first
    done = subprocess.run([*MAIN, *CHECK], capture_output=True, text=True)
    assert done.returncode == 2 and done.stderr.startswith("error: ")


def test_a_traceback_is_not_a_verdict(cli, monkeypatch):
    monkeypatch.setenv("TRUEDRAW_TRACEBACK", "1")
    code, _, err = cli(*CHECK)
    assert code == 2 and "Traceback" in err


def test_wildcards_on_windows(files, monkeypatch):
    class Windows:
        name, environ, path = "nt", os.environ, os.path

    monkeypatch.setattr(click.core, "os", Windows)
    monkeypatch.setattr(sys, "argv", ["truedraw", "check", "a*.csv", "--against", "b.*"])
    assert run() == 0


def test_a_slash_in_a_name_survives_saving(files, cli):
    code, out, _ = cli(*CHECK, "--save fits")
    assert code == 0 and "1/τ" in out
    report = compare.check("fits/draws.nc", {"v": stats.norm()}, rename={"1/τ": "v"})
    assert report.verdict == "agrees"
    draws = {"a/b": np.random.default_rng(1).normal(size=(2, 2000))}
    for reference in stats.norm(), {"a/b": stats.norm()}:
        assert "a/b" in str(compare.check(draws, reference))


def test_no_folder_for_caches(tmp_path):
    (home := tmp_path / "a file").touch()  # nobody can make a folder under it, not even root
    script = """
import numba.core.caching as caching
caching.CacheImpl._locator_classes.remove(caching.InTreeCacheLocator)  # a read-only install
from truedraw import models, samplers
import pytensor
samplers.gibbs, samplers.metropolis, models.Smoother([1, 3, 2, 5, 4, 7], lam=2).exact()
"""
    places = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(home))
    subprocess.run([sys.executable, "-c", script], env=os.environ | places, check=True)
