"""`tnexp fit`: from a table or a tensor to one model, with every open choice made for the user."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tnexp.contraction.threads import serial_blas
from tnexp.data.codebook import Codebook
from tnexp.data.splits import observations
from tnexp.data.table import Table
from tnexp.errors import InputError
from tnexp.estimators.dependence import mutual_information, pair_counts
from tnexp.estimators.validated import FitOptions, fit_validated, folds_of
from tnexp.limits import MAX_LABELS, require_memory
from tnexp.models.chain import Chain
from tnexp.models.labelled import LabelledChain
from tnexp.training.closest import closest_fit
from tnexp.training.model import require_room
from tnexp.training.target import Target

# What the paper's setting fits when no model or rank is named: the family that it recommends.
PLAIN_MODEL, PLAIN_RANK = "lps_complex", 8
# A model file keeps the mutual information of a table with at most this many labels in all,
# taken from at most this many rows.
_INFORMATION_LABELS, _INFORMATION_ROWS = 2000, 100_000


def fit_table(table: Table, options: FitOptions) -> LabelledChain:
    if options.model == "mps_real":
        raise InputError("mps_real can give a row a negative value, so it fits only a dense tensor")
    rows, rng = observations(table.rows), np.random.default_rng(options.seed)
    if not len(rows):
        raise InputError("no row has both a known cell and a weight above 0")
    order: Sequence[int]
    facts: dict[str, Any]
    with serial_blas():
        if options.plain:
            model = options.with_defaults(PLAIN_MODEL, PLAIN_RANK)
            fit, method = closest_fit(model, Target(rows), options.effort, rng)
            chain, order, facts = fit.chain, range(len(rows.sizes)), {"status": fit.status}
            facts["method"] = method.value
        else:
            require_room([options.with_defaults("hmm", 2)], rows)
            chain, order, facts = fit_validated(rows, folds_of(rows, rng), options, rng)
        nll = table.rows.nll(chain.log_prob(table.rows.codes[:, order]))
    facts = {
        "plain": bool(options.plain),
        "seed": options.seed,
        "rows": len(table.rows),
        "nll": nll,
        **facts,
    }
    return labelled(chain, table, order, facts)


def labelled(
    chain: Chain, table: Table, order: Sequence[int], facts: dict[str, Any]
) -> LabelledChain:
    """The chain with its labels, and with the data's mutual information to hold it against."""
    rows, information = table.rows.reordered(order), None
    if sum(rows.sizes) <= _INFORMATION_LABELS:
        some = rows.take(
            np.sort(np.random.default_rng(0).permutation(len(rows))[:_INFORMATION_ROWS])
        )
        information = mutual_information(pair_counts(some), rows.sizes)
    return LabelledChain(chain, table.codebook.reordered(order), facts, information)


def fit_tensor(tensor: np.ndarray, options: FitOptions) -> LabelledChain:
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
    if options.model == "mps_real" and not tensor.all():
        raise InputError("mps_real fits only a tensor with no zero entry; try mps_pos or bm_real")
    target = Target.of_tensor(tensor / tensor.max())
    with serial_blas():
        model = options.with_defaults(PLAIN_MODEL, PLAIN_RANK)
        rng = np.random.default_rng(options.seed)
        fit, _ = closest_fit(model, target, options.effort, rng)
    facts = {
        "plain": True,
        "seed": options.seed,
        "kl": target.loss(fit.chain),
        "status": fit.status,
    }
    facts["compression"] = tensor.size / fit.chain.n_params
    return labelled(
        fit.chain,
        Table(target.rows, Codebook.numbered(tensor.shape), []),
        range(tensor.ndim),
        facts,
    )
