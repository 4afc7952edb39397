"""`tnexp fit`: from a table or a tensor to one model, with every open choice made for the user."""

from dataclasses import replace
from typing import Any

import numpy as np

from tnexp.api.labelled import LabelledMixture
from tnexp.contraction.threads import serial_blas
from tnexp.data.codebook import Codebook
from tnexp.data.splits import observations
from tnexp.data.table import Table
from tnexp.errors import InputError
from tnexp.fitting import policy
from tnexp.fitting.closest import climb, closest_fit
from tnexp.fitting.settings import FitOptions
from tnexp.fitting.teams import Teams
from tnexp.fitting.validated import Progress, fit_validated, folds_of
from tnexp.limits import MAX_LABELS, require_memory
from tnexp.models.mixture import Mixture
from tnexp.models.network import TensorNetwork
from tnexp.models.topology import CHAIN
from tnexp.optimise.objectives import KL, NLL
from tnexp.structure.pairs import Pairs
from tnexp.structure.trees import fixed_topology

# A model file keeps the mutual information of a table with at most this many labels in all,
# taken from at most this many rows.
_INFORMATION_LABELS, _INFORMATION_ROWS = 2000, 100_000
# A mixture's training NLL is measured on at most this many cells × members.
_SCORED = 100_000_000


def fit_table(
    table: Table, options: FitOptions, progress: Progress = lambda *_: None
) -> LabelledMixture:
    if (spec := options.with_defaults(*policy.PLAIN_DEFAULT)).family.signed:
        raise InputError(
            f"{spec.name} can give a row a negative value, so it fits only a dense tensor"
        )
    rows, rng = observations(table.rows), np.random.default_rng(options.seed)
    if not len(rows):
        raise InputError("no row has both a known cell and a weight above 0")
    if options.plain and rows.targets:
        raise InputError("--plain maximises the likelihood of whole rows, so it takes no --target")
    with serial_blas():
        if options.plain:
            topology = fixed_topology(options.topology or CHAIN, rows)
            fit, method = closest_fit(spec, NLL(rows), topology, options.effort, rng)
            mixture, facts = Mixture.of(fit.network), {"status": fit.status, "method": method.value}
        else:
            policy.require_room([options.with_defaults(policy.FIRST_TRIED, 2)], rows)
            data = Teams(rows, rng)
            mixture, facts = fit_validated(data, folds_of(data, rng), options, rng, progress)
        return fitted_to(table, mixture, plain=bool(options.plain), seed=options.seed, **facts)


def fitted_to(table: Table, mixture: Mixture, **facts: Any) -> LabelledMixture:
    """The model with its labels, its NLL unless it has a KL, and the data's mutual information."""
    rows, members = table.rows, [_with_outside(member, table) for member in mixture.members]
    mixture = replace(mixture, members=members)
    if mixture.is_chain and len(members) == 1:
        mixture = Mixture.of(mixture.as_chain())  # as its file will hold it
    elif mixture.has_classes:
        star = members[0].stochastic()
        by_size = np.argsort(-star.cores[0].sum(axis=(1, 2, 3)), kind="stable")
        mixture = Mixture.of(star.with_cores([core[by_size] for core in star.cores]))
    if "kl" not in facts:
        most = len(rows) if len(members) == 1 else _SCORED // len(members) // len(rows.sizes)
        some = rows.take(rows.weights > 0).sample(max(1000, most)) if most < len(rows) else rows
        facts |= {
            "rows": len(rows),
            "worth": rows.worth,
            "nll": some.nll(mixture.log_prob(some.codes)),
        }
        facts |= {"nll_rows": len(some)} if len(some) < len(rows) else {}
    if rows.targets:
        facts["targets"] = [table.codebook.names[k] for k in rows.targets]
    small = sum(rows.sizes) <= _INFORMATION_LABELS
    pairs = Pairs.of(rows.sample(_INFORMATION_ROWS)) if small else None
    return LabelledMixture(mixture, table.codebook, facts, pairs)


def _with_outside(network: TensorNetwork, table: Table) -> TensorNetwork:
    """Give each bin beyond the table's range one row's share of the bin beside it."""
    cores = list(network.cores)
    for k, column in enumerate(table.codebook.columns):
        if column.bins:
            counts, site = table.rows.counts([k]), network.topology.sites[k]
            cores[site] = core = cores[site].copy()
            for outer, inner in (0, 1), (len(column.bins) - 1, len(column.bins) - 2):
                shares = np.array([1, counts[inner]]) / (counts[inner] + 1)
                shares = np.sqrt(shares) if network.family.squared else shares
                core[:, [outer, inner]] = core[:, [inner]] * shares[:, None, None]
    return network.with_cores(cores)


def fit_tensor(tensor: np.ndarray, options: FitOptions) -> LabelledMixture:
    """The closest chain in KL to a non-negative tensor, normalised."""
    if options.model is None or options.rank is None:
        raise InputError("a tensor has no rows to validate on, so name both --model and --rank")
    if options.shape != CHAIN:
        raise InputError("a tensor is compressed into a chain; leave out --topology")
    if tensor.dtype.kind not in "biuf" or not tensor.ndim or not tensor.size:
        raise InputError(
            f"expected a tensor of real numbers, not {tensor.dtype} of shape {tensor.shape}"
        )
    if max(tensor.shape) > MAX_LABELS:
        raise InputError(
            f"an axis has {max(tensor.shape):,} entries, and the limit is {MAX_LABELS:,}"
        )
    needed = tensor.size * (12 * tensor.ndim + 64)
    require_memory(needed, f"a tensor of {tensor.size:,} entries", "use a smaller one")
    tensor = np.array(tensor, float)
    if not np.isfinite(tensor).all() or tensor.min() < 0 or not tensor.any():
        raise InputError("the tensor's entries must be finite, 0 or more, and not all 0")
    spec = options.with_defaults(*policy.PLAIN_DEFAULT).capped(tensor.shape)
    if spec.family.signed and not tensor.all():
        raise InputError(f"{spec.name} fits only a tensor with no zero entry; try another model")
    policy.require_room([spec], (kl := KL(tensor / tensor.max())).rows)
    with serial_blas():
        chain, _, status, _ = climb(spec, kl, options.effort, np.random.default_rng(options.seed))
    return fitted_to(
        Table(kl.rows, Codebook.numbered(tensor.shape), []), Mixture.of(chain), plain=True,
        seed=options.seed, kl=kl.loss(chain), status=status,
        compression=tensor.size / chain.n_params,
    )  # fmt: skip
