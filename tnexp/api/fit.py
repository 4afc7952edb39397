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
from tnexp.fitting.validated import fit_validated, folds_of
from tnexp.limits import MAX_LABELS, require_memory
from tnexp.models.mixture import Mixture
from tnexp.models.network import TensorNetwork
from tnexp.optimise.objectives import KL, NLL
from tnexp.structure.dependence import mutual_information, pair_counts

# A model file keeps the mutual information of a table with at most this many labels in all,
# taken from at most this many rows.
_INFORMATION_LABELS, _INFORMATION_ROWS = 2000, 100_000


def fit_table(table: Table, options: FitOptions) -> LabelledMixture:
    if (spec := options.with_defaults(*policy.PLAIN_DEFAULT)).family.signed:
        raise InputError(
            f"{spec.name} can give a row a negative value, so it fits only a dense tensor"
        )
    rows, rng = observations(table.rows), np.random.default_rng(options.seed)
    if not len(rows):
        raise InputError("no row has both a known cell and a weight above 0")
    with serial_blas():
        if options.plain:
            fit, method = closest_fit(spec, NLL(rows), options.effort, rng)
            mixture, facts = Mixture.of(fit.network), {"status": fit.status, "method": method.value}
        else:
            policy.require_room([options.with_defaults(policy.FIRST_TRIED[0], 2)], rows)
            mixture, facts = fit_validated(rows, folds_of(rows, rng), options, rng)
        return fitted_to(table, mixture, plain=bool(options.plain), seed=options.seed, **facts)


def fitted_to(table: Table, mixture: Mixture, **facts: Any) -> LabelledMixture:
    """The model with its labels, its NLL unless it has a KL, and the data's mutual information."""
    rows, information = table.rows, None
    mixture = replace(mixture, members=[_with_outside(m, table) for m in mixture.members])
    if "kl" not in facts:
        facts |= {"rows": len(rows), "nll": rows.nll(mixture.log_prob(rows.codes))}
    if sum(rows.sizes) <= _INFORMATION_LABELS:
        some = np.sort(np.random.default_rng(0).permutation(len(rows))[:_INFORMATION_ROWS])
        information = mutual_information(pair_counts(rows.take(some)), rows.sizes)
    return LabelledMixture(mixture, table.codebook, facts, information)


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
