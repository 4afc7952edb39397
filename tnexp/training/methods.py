"""Which way to train suits a table of a given size."""

from enum import Enum

from tnexp.data.rows import Rows
from tnexp.training.model import Model

# More distinct rows than this go in minibatches.
MANY_ROWS = 4000
# Whole-chain L-BFGS crawls on more columns than this; a pair of cores grows as labels squared.
LONG_CHAIN, FEW_LABELS = 100, 16


class Method(Enum):
    FULL_BATCH = "full batch"
    MINIBATCHES = "minibatches"
    SWEEPS = "sweeps"


def method_for(model: Model, rows: Rows) -> Method:
    if len(rows) > MANY_ROWS:
        return Method.MINIBATCHES
    born = model.family.squared and not model.family.purified
    long = len(rows.sizes) > LONG_CHAIN and max(rows.sizes) <= FEW_LABELS
    return Method.SWEEPS if born and long and not rows.has_gaps else Method.FULL_BATCH
