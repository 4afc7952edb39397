"""Oracles and helpers. The oracles enumerate, and share no code with the package."""

import subprocess
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from click.testing import CliRunner

from tnexp.api import model_file
from tnexp.api.labelled import LabelledMixture
from tnexp.cli import main
from tnexp.data.codebook import Codebook
from tnexp.data.rows import Rows
from tnexp.models.families import FAMILIES
from tnexp.models.mixture import Mixture
from tnexp.models.network import TensorNetwork
from tnexp.models.topology import Topology

NAMES = list(FAMILIES)
TABLE_NAMES = [name for name in NAMES if name != "mps_real"]
# A search that takes a moment.
QUICK = "{default: {starts: 1, growths: 1, kicks: 1, screen: 15, polish: 30}}"


def random_tree(count, seed=0):
    """Each column hangs on the root or on any column that came before it, in a random order."""
    rng = np.random.default_rng(seed)
    order = [-1, *rng.permutation(count).tolist()]
    parents = {column: order[rng.integers(k + 1)] for k, column in enumerate(order[1:])}
    return Topology(tuple(parents[column] for column in range(count)))


def topologies(count):
    """A chain in the table's order and one in another, a star, and two random trees."""
    star, other = Topology((-1,) * count), [*range(1, count, 2), *range(0, count, 2)]
    trees = [random_tree(count, seed) for seed in (1, 2)]
    return [Topology.path(range(count)), Topology.path(other), star, *trees]


def make_network(name, sizes, rank, seed=0, purification=2, topology=None):
    """Random, unnormalised cores with untrimmed bonds."""
    family, rng, cores = FAMILIES[name], np.random.default_rng(seed), []
    topology = topology or Topology.path(range(len(sizes)))
    children = Counter(topology.parents)
    for column in topology.columns:
        left = 1 if topology.parents[column] < 0 and children[-1] == 1 else rank
        right = rank if children[column] else 1
        shape = (left, sizes[column], purification if family.purified else 1, right)
        core = rng.normal(size=shape)
        if family.complex:
            core = core + 1j * rng.normal(size=shape)
        elif name == "hmm" and children[column]:
            core = rng.random((shape[0], 1, 1, shape[3])) * rng.random((1, *shape[1:]))
        elif name == "mps_real":  # some entries are negative, but no row is
            core = 1 + 0.5 * core if min(shape[0], shape[3]) > 2 else np.abs(core) + 0.5
        elif not family.squared:
            core = np.abs(core)
        cores.append(core)
    return TensorNetwork.of(family, cores, topology)


def joint(model):
    """Every row's probability under a network or a mixture, as a tensor."""
    if isinstance(model, Mixture):
        return sum(w * joint(m) for m, w in zip(model.members, model.weights, strict=True))
    count, operands = len(model.cores), []
    for core, k in zip(model.cores, model.topology.columns, strict=True):
        parent = model.topology.parents[k]
        operands += [core, [2 * count + 1 + parent, k, count + k, 2 * count + 1 + k]]
    products = np.einsum(*operands, range(2 * count), optimize=("greedy", 10**7))
    values = np.abs(products) ** 2 if model.family.squared else products
    values = values.sum(axis=tuple(range(model.topology.width, 2 * count)))
    return values / values.sum()


def masks(row, sizes):
    """The evidence that allows only the row's known cells."""
    return [(code < 0) | (np.arange(size) == code) for code, size in zip(row, sizes, strict=True)]


def save(model, codebook=None, path="m.npz"):
    """Write a network or a mixture as a model file, and return the file's content."""
    mixture = model if isinstance(model, Mixture) else Mixture.of(model)
    content = model_file.dump(LabelledMixture(mixture, codebook or Codebook.numbered(model.sizes)))
    Path(path).write_bytes(content)
    return content


def opened(path="m.npz"):
    """The distribution in a model file."""
    return model_file.load(Path(path)).density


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
