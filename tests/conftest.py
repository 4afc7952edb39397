import pytest
from hypothesis import settings

from support import QUICK

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    """Every test starts in an empty folder, with no mirror."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("TNEXP_DATA_MIRROR", raising=False)


@pytest.fixture
def small(tmp_path):
    """An experiments.yaml with a small experiment, `small`, of 7 cells."""
    path = tmp_path / "experiments.yaml"
    path.write_text(
        "small:\n  kind: likelihood\n  datasets: [flare]\n"
        f"  models: [hmm, bm_real, bayesnet]\n  ranks: 1-3\n  search: {QUICK}\n"
    )
    return path
