"""The rules that choose a method and a budget.

Costs are seconds on one core, estimated from sizes and never read from a clock, so that a seed
gives the same model on any machine load and any number of cores.
"""

import math
from collections.abc import Sequence
from enum import Enum
from functools import partial

import numpy as np

from tnexp.data.rows import Rows
from tnexp.fitting.settings import Budget
from tnexp.fitting.spec import Spec
from tnexp.limits import require_memory
from tnexp.models.families import Family
from tnexp.optimise.em import em
from tnexp.optimise.lbfgs import lbfgs
from tnexp.optimise.minibatch import BATCH, ROUND
from tnexp.optimise.protocols import Optimiser

# What `--plain` fits when nothing is named: the family that the paper recommends.
PLAIN_DEFAULT = ("lps_complex", 8)
# Validation starts from the family that is cheapest and hardest to overfit. Its rival is the Born
# machine with the smoothest loss, and a non-negative winner is tried in each of these families.
FIRST_TRIED, RIVAL, NONNEGATIVE = ("hmm", 8), "bm_complex", ("mps_pos", "hmm")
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
# The first width for smoothing across neighbouring bins, as a share of them: about one in thirty.
BLUR = 0.03
# Each fold sets a fifth aside, which leaves a fit close enough to one on all rows.
FOLDS = 5
# The most members, rank and entries of an average. They keep its queries and its file small.
MAX_MEMBERS, MAX_TOTAL_RANK, MAX_ENTRIES = 20, 256, 2**24
# What `compare` spends on one model's smoothing, and on fitting its winner again.
TUNING_SECONDS, REFIT_SECONDS = 4.0, 5.0


class Method(Enum):
    FULL_BATCH = "full batch"
    MINIBATCHES = "minibatches"
    SWEEPS = "sweeps"


def method_for(family: Family, rows: Rows) -> Method:
    if len(rows) > MANY_ROWS:
        return Method.MINIBATCHES
    long = len(rows.sizes) > LONG_CHAIN and max(rows.sizes) <= FEW_LABELS
    return Method.SWEEPS if family.born and long and not rows.has_gaps else Method.FULL_BATCH


def optimiser_for(family: Family, signed: Optimiser = lbfgs) -> Optimiser:
    """EM keeps cores non-negative, and needs no step size."""
    return em if family.nonnegative else signed


def _node_costs(spec: Spec) -> tuple[float, float, float]:
    """Of a vector step, a matrix step and a label: an overhead, their copies and their products."""
    rank, parts = spec.rank, 2 if spec.family.complex else 1
    vector = 8 + 1.2 * rank * parts + 0.17 * (rank * parts) ** 2
    matrix = 30 + 1.5 * parts * rank**2 + 0.33 * parts**1.5 * spec.purification * rank**3
    return vector, matrix, 1000 + 12 * vector + (matrix if spec.family.squared else 0)


def step_cost(spec: Spec, rows: Rows) -> float:
    """One gradient. Shared patterns save about three nodes in ten."""
    family, (vector, matrix, label) = spec.family, _node_costs(spec)
    step = matrix if family.purified or (family.squared and rows.has_gaps) else vector
    return 1e-9 * (0.7 * rows.codes.size * step + sum(rows.sizes) * label + 2e4)


def smoothed_cost(spec: Spec, rows: Rows, checkpoint: int) -> float:
    """A smoothed fit up to a checkpoint, counted from 0. Its start costs a little per column."""
    method, steps = method_for(spec.family, rows), sum(STEPS[: checkpoint + 1])
    # Smoothing across neighbours about doubles what a label costs.
    gradients, labels = float(steps), sum(rows.sizes[column] for column in rows.ordered)
    if method is Method.SWEEPS:
        gradients = 15 * (checkpoint + 1)  # a few steps and an SVD for each pair
    elif method is Method.MINIBATCHES:
        # A batch finds its patterns and pays for its labels: with two a column, that adds half.
        rounds = sum(ROUNDS[: checkpoint + 1])
        gradients = 1.5 * rounds * min(1.0, ROUND * BATCH / len(rows))
        steps = rounds * min(ROUND, math.ceil(len(rows) / BATCH))
        labels += max(0, sum(rows.sizes) - 2 * len(rows.sizes))
    extra = 1e-9 * steps * labels * _node_costs(spec)[2]
    return step_cost(spec, rows) * gradients + 1e-4 * len(rows.sizes) + extra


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


def selection_seconds(rows: Rows, effort: float) -> float:
    """A short wait for a small table, and only 2.5 times that for ten times the cells."""
    return 11.0 * effort * max(1.0, rows.codes.size / 25_000) ** 0.4


def highest_rank(sizes: Sequence[int]) -> int:
    """Beyond this, a rank is too large to choose unasked."""
    return max(1, min(MAX_TOTAL_RANK, int(math.sqrt(MAX_ENTRIES / sum(sizes)))))


def most_members(spec: Spec, sizes: Sequence[int]) -> int:
    """How many fits an average may hold. Only non-negative chains add up to their own kind."""
    room = highest_rank(sizes) // spec.rank
    return int(np.clip(room, 1, MAX_MEMBERS)) if spec.family.nonnegative else 1
