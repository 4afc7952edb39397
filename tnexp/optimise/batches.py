"""The one way in which rows are dealt into minibatches."""

import math
from collections.abc import Iterator

import numpy as np


def epochs(
    count: int, size: int, rng: np.random.Generator, shares: np.ndarray | None = None
) -> Iterator[list[np.ndarray]]:
    """Without end, `count` row numbers in even batches of at most `size`.

    They are the first `count` rows, shuffled; or with `shares`, independent draws by those.
    """
    while True:
        rows = (
            rng.permutation(count) if shares is None else rng.choice(len(shares), count, p=shares)
        )
        yield np.array_split(rows, math.ceil(count / size))
