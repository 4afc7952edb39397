"""The built wheel, away from the checkout."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pandas as pd
import pytest

from support import spawn

ROOT = Path(__file__).parent.parent
NO_NETWORK = """
import sys
def refuse(event, _):
    if event in ("socket.connect", "socket.getaddrinfo"):
        raise RuntimeError("the network was used")
sys.addaudithook(refuse)
"""


def test_the_wheel_works_in_an_empty_folder_with_no_network(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    site, work = tmp_path / "site", tmp_path / "work"
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(site)
    (site / "sitecustomize.py").write_text(NO_NETWORK)
    work.mkdir()
    installed = sorted(site.rglob("*"))
    place = {
        "cwd": work,
        "env": os.environ | {"PYTHONPATH": str(site), "PYTHONDONTWRITEBYTECODE": "1"},
    }
    where = subprocess.check_output(
        [sys.executable, "-c", "import tnexp; print(tnexp.__file__)"], **place
    )
    assert where.decode().startswith(str(site))

    small = ["--set", "ranks=[1,2]", "--set", "datasets=[flare,tumor]", "--set", "instances=1"]
    for command in (["run", "fig3", "fig4", *small], ["check"]):
        process = spawn(*command, **place)
        output = process.communicate()
        assert process.returncode == 0, output
    assert len(pd.read_parquet(work / "results/fig4.parquet")) == 26
    assert {"fig3.png", "fig4.pdf", "fig4_vs_paper.png"} <= set(os.listdir(work / "figures"))
    assert sorted(site.rglob("*")) == installed  # so it may be read-only


def test_help_imports_nothing_heavy():
    code = (
        "import sys, tnexp.cli; print({'numpy', 'pandas', 'numba', 'pydantic'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def compiled_answer(cache):
    code = (
        "import numpy as np; from tnexp.contraction.patterns import _grow, find_patterns;"
        "from tnexp.contraction.schedule import schedule_of; two = np.array([2, 2]);"
        "print(find_patterns(schedule_of((-1, 0)), np.eye(2, dtype=int), two).bounds[:, -1].sum(),"
        " 'cached' if _grow.stats.cache_hits else 'compiled')"
    )
    env = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    return subprocess.check_output([sys.executable, "-c", code], env=env, text=True).strip()


def test_compiled_code_runs_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    assert compiled_answer(tmp_path / "file") == "6 compiled"


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
def test_a_truncated_cache_is_compiled_again_and_mended(tmp_path, ending):
    compiled_answer(tmp_path)
    (path,) = tmp_path.rglob(f"*.{ending}")
    for share in (0, 0.5):
        os.truncate(path, int(share * path.stat().st_size))
        assert compiled_answer(tmp_path) == "6 compiled"
    assert compiled_answer(tmp_path) == "6 cached"
