"""What a fit costs: seconds on one core, and numbers in memory.

Times are estimated from sizes and never read from a clock, so that a seed gives the same model on
any machine load and any number of cores. The constants are nanoseconds, and on the high side.
"""

from tnexp.fitting.policy import (
    ROUNDS,
    STEPS,
    Method,
    factored_columns,
    keeps_batches,
    node_costs,
    step_cost,
)
from tnexp.fitting.prepared import Prepared
from tnexp.fitting.smoothed import Recipe
from tnexp.fitting.spec import Spec
from tnexp.fitting.teams import CLASSES_CHECKPOINT
from tnexp.models.topology import CHAIN, Topology
from tnexp.optimise.minibatch import batch_rows, round_length
from tnexp.structure.dependence import grouped_labels
from tnexp.structure.trees import rows_used


def _typical(recipe: Recipe, data: Prepared) -> Topology:
    return recipe.topology or data.tree


def entries(recipe: Recipe, data: Prepared) -> int:
    """About how many numbers one fit has."""
    (spec, sizes), topology = (recipe.spec, data.rows.sizes), _typical(recipe, data)
    factored = factored_columns(spec.family, sizes, topology)
    full = sum(sizes[k] for k in set(topology.parents) - set(factored) if k >= 0)
    parts = spec.purification * (1 + spec.family.complex)
    return parts * ((full + len(factored)) * spec.rank**2 + (sum(sizes) - full) * spec.rank)


def member_cost(recipe: Recipe, data: Prepared, checkpoint: int) -> float:
    """A member of a mixture: its fit, its tree, and its part in finding its team's classes."""
    rows, cost = data.rows, smoothed_cost(recipe, data, checkpoint)
    if recipe.team > 1:
        star = Recipe(Spec("hmm", recipe.team), Topology.star(len(rows.sizes)))
        posteriors = 1e-9 * len(rows.sizes) * (6e4 + 10 * recipe.team * len(rows))
        cost = (
            1.2 * cost + (smoothed_cost(star, data, CLASSES_CHECKPOINT) + posteriors) / recipe.team
        )
    labels, used = grouped_labels(rows), rows_used(rows)
    tree = 1e-9 * (labels**2 * (10 + 0.01 * used) + 5 * labels * used + 100 * len(rows) + 1e6)
    return cost + tree * (not recipe.topology)


def smoothed_cost(recipe: Recipe, data: Prepared, checkpoint: int) -> float:
    """One fit up to a checkpoint, counted from 0, but for finding its tree."""
    spec, rows, method = recipe.spec, data.rows, recipe.method(data.rows)
    size, batches = min(len(rows), batch_rows(rows)), round_length(rows)
    batches *= sum(ROUNDS[: checkpoint + 1])
    columns, count = len(rows.sizes), entries(recipe, data)
    if spec.family.nonnegative:
        topology = _typical(recipe, data)
        hidden = len(owners := factored_columns(spec.family, rows.sizes, topology))
        inner, products = data.nodes(topology.factored(owners))
        row = spec.rank * (inner * (1.35 + 0.08 * spec.rank) + 5.2 * products) + 1.1 * columns
        size *= 1 + bool(recipe.focus)
        batch = size * row + 2.7 * count + 220 * (sum(rows.sizes) + columns + hidden) + 7000
        for column, way in data.ways.items() if recipe.blur else ():
            full = column in topology.parents and column not in owners
            batch += 6000 + spec.rank * len(way) * (15 + 5 * spec.rank * full)
        cells = size * batches * columns
        cells = min(cells, rows.codes.size) if keeps_batches(rows, recipe.team) else cells
        return 1e-9 * (batches * batch + 20 * cells + 40 * count + 1e5 * columns + 5e5)
    gradients = float(sum(STEPS[: checkpoint + 1]))
    extra = 0.0
    if method is Method.SWEEPS:
        gradients = 15 * (checkpoint + 1)  # a few steps and an SVD for each pair
    elif method is Method.MINIBATCHES:
        # A batch finds its patterns and pays for its labels: with two a column, that adds half.
        gradients = 1.5 * batches * size / len(rows)
        extra = 1e-9 * batches * max(0, sum(rows.sizes) - 2 * columns) * node_costs(spec)[2]
    branching = 1.0 if recipe.shape == CHAIN else 1.2
    if recipe.focus:  # a second copy of the rows, with gaps
        vector, matrix, _ = node_costs(spec)
        gradients *= 2 if spec.family.purified or rows.has_gaps else 1 + matrix / vector
    return branching * step_cost(spec, rows) * gradients + 1e-4 * columns * (checkpoint + 2) + extra
