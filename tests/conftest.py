import hashlib
import os
from pathlib import Path

import pytest
from hypothesis import settings

ROOT = Path(__file__).parent.parent

# numba's cache ignores edits to a function called from another file, so key it on all the source.
_sources = sorted(path for part in ("models", "samplers") for path in (ROOT / part).rglob("*.py"))
_digest = hashlib.sha256(b"".join(path.read_bytes() for path in _sources)).hexdigest()[:16]
os.environ["NUMBA_CACHE_DIR"] = str(ROOT / ".numba_cache" / _digest)
os.environ["MPLBACKEND"] = "Agg"
os.environ.setdefault("OMP_NUM_THREADS", "1")  # the tests themselves run in parallel

settings.register_profile("quick", deadline=None, derandomize=True, max_examples=30, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """Other people's sample files, which the repository does not hold."""
    if not (folder := ROOT.parent / "shared").is_dir():
        pytest.skip("the outside sample files are absent")
    return folder


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command line in an empty folder, and returns (exit code, stdout, stderr)."""
    from truedraw.compare.cli import run

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TRUEDRAW_TRACEBACK", raising=False)

    def invoke(*arguments):
        words = [w for a in arguments for w in (a.split() if isinstance(a, str) else [str(a)])]
        return run(words), *capsys.readouterr()

    return invoke
