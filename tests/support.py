"""Oracles and helpers. The oracles enumerate, and share no code with the package."""

import subprocess
import sys

import numpy as np
from click.testing import CliRunner

from tnexp.cli import main
from tnexp.data.rows import Rows
from tnexp.models.chain import Chain
from tnexp.models.families import FAMILIES

NAMES = list(FAMILIES)
TABLE_NAMES = [name for name in NAMES if name != "mps_real"]
# A search that takes a moment.
QUICK = "{default: {starts: 1, growths: 1, kicks: 1, screen: 15, polish: 30}}"


def make_chain(name, sizes, rank, seed=0, purification=2):
    """Random, unnormalised cores with untrimmed bonds."""
    family, rng = FAMILIES[name], np.random.default_rng(seed)
    bonds, cores = [1] + [rank] * (len(sizes) - 1) + [1], []
    for site, size in enumerate(sizes):
        shape = (bonds[site], size, purification if family.purified else 1, bonds[site + 1])
        core = rng.normal(size=shape)
        if family.complex:
            core = core + 1j * rng.normal(size=shape)
        elif name == "hmm" and site < len(sizes) - 1:
            core = rng.random((shape[0], 1, 1, shape[3])) * rng.random((1, *shape[1:]))
        elif name == "mps_real":  # some entries are negative, but no row is
            core = 1 + 0.5 * core if min(shape[0], shape[3]) > 2 else np.abs(core) + 0.5
        elif not family.squared:
            core = np.abs(core)
        cores.append(core)
    return Chain(family, cores)


def joint(chain):
    """Every row's probability, as a tensor."""
    amplitudes = np.ones((1, 1, 1))  # (row so far, purification so far, bond)
    for core in chain.cores:
        grown = np.einsum("xma,aynb->xymnb", amplitudes, core)
        amplitudes = grown.reshape(len(amplitudes) * core.shape[1], -1, core.shape[3])
    values = (np.abs(amplitudes) ** 2 if chain.family.squared else amplitudes).sum(axis=(1, 2))
    return values.reshape(chain.sizes) / values.sum()


def given(tensor, row):
    """The tensor with every entry that contradicts the row's known cells set to 0."""
    place = tuple(slice(None) if code < 0 else code for code in row)
    kept = np.zeros_like(tensor)
    kept[place] = tensor[place]
    return kept


def random_codes(sizes, count, seed=0, gaps=0.0):
    rng = np.random.default_rng(seed)
    codes = np.column_stack([rng.integers(size, size=count) for size in sizes]).astype(np.int16)
    codes[rng.random(codes.shape) < gaps] = -1
    return codes


def make_rows(codes, sizes=None):
    codes = np.array(codes, np.int16)
    return Rows(codes, np.ones(len(codes)), tuple(map(int, sizes or codes.max(axis=0) + 1)))


def markov_codes(count, columns, labels=3, seed=0, stay=0.8):
    """Rows in which each cell tends to repeat the one before."""
    rng = np.random.default_rng(seed)
    codes = rng.integers(labels, size=(count, columns))
    for k in range(1, columns):
        codes[:, k] = np.where(rng.random(count) < stay, codes[:, k - 1], codes[:, k])
    return codes


def entropy(codes):
    shares = np.unique(codes, axis=0, return_counts=True)[1] / len(codes)
    return float(-(shares * np.log(shares)).sum())


def tnexp(*args, status=0):
    """Run a command in this process."""
    result = CliRunner().invoke(main, list(map(str, args)), catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def refusal(*args):
    """The one line with which a command refuses its input."""
    last = tnexp(*args, status=2).stderr.strip().splitlines()[-1]
    assert last.startswith("Error: ")
    return last


def spawn(*args, **options):
    """Start a command as a process of its own."""
    command = [sys.executable, "-m", "tnexp", *map(str, args)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    return subprocess.Popen(command, **pipes | options)
