"""The rules that choose a method and a budget. Seconds are estimates; see `costs.py`."""

import math
from collections.abc import Sequence
from enum import Enum
from functools import partial

import numpy as np

from tnexp.data.rows import Rows
from tnexp.fitting.settings import Budget, FitOptions
from tnexp.fitting.spec import Spec
from tnexp.limits import require_memory
from tnexp.models.families import Family
from tnexp.models.topology import CHAIN, ROOT, STAR, Topology
from tnexp.optimise.em import em
from tnexp.optimise.lbfgs import lbfgs
from tnexp.optimise.protocols import Optimiser

# What `--plain` fits when nothing is named: the family that the paper recommends.
PLAIN_DEFAULT = ("lps_complex", 8)
# Complex cores have few poor optima. On a small table, they need only this share of the search.
COMPLEX_EFFORT = 0.25
# Validation starts from the family that is cheapest and hardest to overfit. Its rival is the Born
# machine with the smoothest loss, and a non-negative winner is tried in each of these families.
FIRST_TRIED, RIVAL, RIVAL_RANK, NONNEGATIVE = "hmm", "bm_complex", 8, ("mps_pos", "hmm")
# From this many distinct rows on, a pass in minibatches gains more than several full steps.
MANY_ROWS = 4000
# Whole-chain L-BFGS crawls on more columns than this; a pair of cores grows as labels squared.
LONG_CHAIN, FEW_LABELS = 100, 16
# A tensor is followed through many decades of KL, which rewards a long memory.
TENSOR_LBFGS = partial(lbfgs, memory=30, stretch=60)
# The steps, or for minibatches the rounds, between looks at the validation rows. Early stopping
# matters most at first, so each gap is about half as long again as the last.
STEPS = (3, 4, 6, 9, 13, 20, 30, 45, 70, 100)
ROUNDS = (1, 1, 2, 2, 3, 4, 6, 9, 14, 20)
# The first factor in the width of the smoothing across neighbouring bins: half of Silverman's,
# since EM smooths again at each step.
BLUR = 0.5
# With targets, training first counts their conditional likelihood this much beside the rows' own.
# Validation goes by it alone, but for this share of the other columns', which steadies it.
FOCUS, JOINT_SHARE = 1.0, 0.03
# A full core is drawn to its factored form by this many times the smoothing.
BACKOFF = 5.0
# The most labels at which a core is kept in full: in an HMM, and in a non-negative tree.
FULL_HMM, FULL_TREE = 2, 12
# Each fold sets a fifth aside, which leaves a fit close enough to one on all rows.
FOLDS = 5
# A mixture's most members and entries at effort 1. They keep its queries and its file small.
MAX_MEMBERS, MAX_ENTRIES = 24, 2**23
# With this many members, longer training gains more than further members do.
ENOUGH_MEMBERS = 12
# The highest rank, and the most entries of an average of chains once it is joined into one.
MAX_RANK, MAX_CHAIN_ENTRIES = 256, 2**24
# The entries of all fits of one trial. Training holds about seven copies of each.
TRIAL_ENTRIES = 2**23
# The share of the budget that is kept for the final fit, and its starts if only one is wanted.
FINAL_SHARE, RESTARTS, STAR_RESTARTS = 0.45, 4, 20
# No trial of single networks may go on beyond the search's budget divided by this.
FEWEST_TRIALS = 14
# A kind of network joins a mixture if validation gives it at least this weight.
LEAST_SHARE = 0.3
# What `compare` spends on fitting its winner again.
REFIT_SECONDS = 5.0


class Method(Enum):
    FULL_BATCH = "full batch"
    MINIBATCHES = "minibatches"
    SWEEPS = "sweeps"


def method_for(family: Family, rows: Rows, shape: str = CHAIN) -> Method:
    if len(rows) > MANY_ROWS:
        return Method.MINIBATCHES
    long = shape == CHAIN and len(rows.sizes) > LONG_CHAIN and max(rows.sizes) <= FEW_LABELS
    whole = not (rows.has_gaps or rows.targets)
    return Method.SWEEPS if family.born and long and whole else Method.FULL_BATCH


def factored_columns(family: Family, sizes: Sequence[int], topology: Topology) -> list[int]:
    """Where a transition and an emission cost less than the full core of labels × rank² numbers.

    An HMM loses nothing by them. Nor does a tree of many labels, which could not fill that core.
    """
    most = FULL_HMM if family.factored else FULL_TREE if topology.shape != CHAIN else math.inf
    inner = sorted(set(topology.parents) - {ROOT})
    return [column for column in inner if family.nonnegative and sizes[column] > most]


def keeps_batches(rows: Rows, team: int) -> bool:
    """Their patterns take about 30 bytes a cell, and a trial trains two teams side by side."""
    return rows.codes.size * max(2, team) * (1 + bool(rows.targets)) <= 10_000_000


def optimiser_for(family: Family, signed: Optimiser = lbfgs) -> Optimiser:
    """EM keeps cores non-negative, and needs no step size."""
    return em if family.nonnegative else signed


def node_costs(spec: Spec) -> tuple[float, float, float]:
    """Of a vector step, a matrix step and a label: an overhead, their copies and their products."""
    rank, parts = spec.rank, 2 if spec.family.complex else 1
    vector = 8 + 1.2 * rank * parts + 0.17 * (rank * parts) ** 2
    matrix = 30 + 1.5 * parts * rank**2 + 0.33 * parts**1.5 * spec.purification * rank**3
    return vector, matrix, 1000 + 12 * vector + (matrix if spec.family.squared else 0)


def step_cost(spec: Spec, rows: Rows) -> float:
    """One gradient. Shared patterns save about three nodes in ten."""
    family, (vector, matrix, label) = spec.family, node_costs(spec)
    step = matrix if family.purified or (family.squared and rows.has_gaps) else vector
    return 1e-9 * (0.7 * rows.codes.size * step + sum(rows.sizes) * label + 2e4)


def require_room(specs: Sequence[Spec], rows: Rows, copies: int = 40) -> None:
    """Refuse models whose training would pass the memory limit.

    A search's candidates, gradients and history come to about 40 `copies` of the cores.
    """
    for spec in {spec.name: spec for spec in sorted(specs)}.values():
        family = spec.family
        bonds = np.array(family.bonds(rows.sizes, spec.rank, spec.purification), float)
        parts = 2 if family.complex else 1
        params = parts * spec.purification * float((bonds[:-1] * rows.sizes * bonds[1:]).sum())
        tape = 32 * parts * float((bonds ** (2 if family.squared else 1)).sum())
        needed = 8 * (copies * params + 2 * tape) + 12 * rows.codes.size
        require_memory(needed, f"{spec.name} at rank {spec.rank:,}", "choose a lower rank")


def ladder_to(spec: Spec, rows: Rows) -> list[int] | None:
    """The ranks by which `--plain` climbs: all (None) while that is cheap, else powers of 4."""
    cheap = spec.rank <= 16 and step_cost(spec, rows) < 0.01
    return None if cheap else [4**k for k in range(1, 8) if 4**k <= spec.rank / 2]


def rung_budget(
    spec: Spec, rows: Rows, effort: float, rungs: int, top: bool, tensor: bool, cheap: bool
) -> Budget:
    """The search on one of the `rungs` of that climb: 2 seconds at the `top`, 3 for all the rest.

    EM shows a start's worth in fewer steps than L-BFGS. A tensor's optima show only decades down,
    and differ more by their start than kicks can mend. Only the top needs a real polish.
    """
    screen = 500 if tensor and cheap else 40 if spec.family.nonnegative else 70
    seconds = effort * (2.0 if top else 3.0 / rungs)
    tries = int(min(80 * effort, seconds / (screen * step_cost(spec, rows))))
    polish = (3000 if tensor and cheap else 300) if top else screen // 2
    starts = tries // (2 if tensor else 5)
    return Budget(starts, 1, tries - starts, screen, polish, 1e-3 if tensor else 3e-4)


def finishing_steps(spec: Spec, rows: Rows, effort: float) -> int:
    """Full steps after minibatches: about 10 seconds, but always enough to undo their smoothing."""
    return int(np.clip(10 * effort / step_cost(spec, rows), 8, 400))


def selection_rows(rows: Rows) -> int:
    """Choices hardly change beyond 3 million cells, but a wide table still needs some rows."""
    return max(5000, 3_000_000 // len(rows.sizes))


def folds_used(rows: Rows) -> int:
    """A larger fold is less noisy, so together they cover about 125,000 cells."""
    return int(np.clip(round(125_000 / rows.codes.size), 1, FOLDS))


def validated_seconds(rows: Rows, effort: float) -> float:
    """A short wait for a small table, which grows ever more slowly with its cells.

    Thousands of columns need more, since each member's tree then takes as long as its fit.
    """
    size = max(1.0, rows.codes.size / 25_000)
    effort *= 2 if rows.targets else 1  # their batches hold each row twice
    return effort * min(6.0 * size**0.7, 28.0 * size**0.24) * max(1, len(rows.sizes) / 3000) ** 0.7


def tuning_seconds(rows: Rows) -> float:
    """For the choices of one model and rank in `compare`. There, a large table needs fewer."""
    return 4.0 if rows.codes.size < 40_000 else 1.5


def first_rank(rows: Rows) -> int:
    """A power of 2 near a third of the root of the rows, which is seldom far from the best."""
    return int(2 ** np.clip(round(math.log2(rows.total**0.5 / 3)), 3, 5))


def has_numbers(rows: Rows) -> bool:
    """Whether an ordered column has more than a few labels or bins."""
    return any(len(runs) > 8 for runs in rows.ordered.values())


def first_blur(rows: Rows) -> float:
    """A column of a few ordered labels seldom needs help from their neighbours."""
    return BLUR * has_numbers(rows)


def single_rank(rows: Rows) -> float:
    """Where numbers ask for more states than this, larger teams do more than a higher rank."""
    return max(32, rows.total**0.5 / 1.5) if has_numbers(rows) else math.inf


def highest_rank(sizes: Sequence[int], shape: str | None) -> int:
    """Beyond this, a rank is too large to choose unasked. A chain must fit in full cores."""
    dense = math.sqrt(MAX_CHAIN_ENTRIES / sum(sizes)) if shape == CHAIN else MAX_RANK
    return max(1, int(min(MAX_RANK, dense, math.prod(sorted(sizes)[-10:]))))


def most_members(spec: Spec, sizes: Sequence[int], options: FitOptions, entries: int) -> float:
    """How many fits a mixture may hold. Chains must add up to one, which only non-negative do."""
    if options.rank or options.shape == STAR:
        return 1
    most = max(1, options.effort) * min(MAX_MEMBERS, MAX_ENTRIES / entries)
    if options.shape == CHAIN:
        most = min(most, highest_rank(sizes, CHAIN) // spec.rank) * spec.family.nonnegative
    return max(1, most)


def team_size(rows: Rows, members: float) -> int:
    """A class needs over a hundred rows, and a mixture at least two teams."""
    return int(max(1, min(np.clip(rows.total / 115, 2, 6), members / 2)))


def strictness(options: FitOptions) -> tuple[float, int, float]:
    """The `thrift`, `earliest` checkpoint and `room` of a study.

    Latent classes are there to be read, so they should be few, and trained until they have settled.
    """
    thrift, earliest = (0.01, 5) if options.shape == STAR else (5e-4 / options.effort, 0)
    return thrift, earliest, TRIAL_ENTRIES * min(max(options.effort, 1), 2)


def forecast(alone: float, pair: float, members: float, folds: int) -> float:
    """A mixture's NLL, from that of one member and of two: its excess falls as 1 / members.

    On a small table, a pair often gains just because one member failed, so half is believed.
    """
    return pair - (alone - pair) * max(0, 1 - 2 / members) / min(folds, 2)
