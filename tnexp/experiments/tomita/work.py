"""Tomita's grammars over 0 and 1, and the work of a cell."""

import re
from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from tnexp.api import model_file
from tnexp.api.sequences import LabelledChain
from tnexp.data.alphabet import RawSequences
from tnexp.fitting.settings import FitOptions
from tnexp.runner.cells import Outcome

# In the third, no odd run of 0 comes anywhere after an odd run of 1.
_ODD_RUNS = re.compile("(?<!1)1(11)*(?!1).*(?<!0)0(00)*(?!0)")
GRAMMARS: dict[int, Callable[[str], bool]] = {
    3: lambda text: not _ODD_RUNS.search(text),
    4: lambda text: "000" not in text,
    5: lambda text: text.count("0") % 2 == 0 == text.count("1") % 2,
    6: lambda text: (text.count("0") - text.count("1")) % 3 == 0,
    7: lambda text: bool(re.fullmatch("0*1*0*1*", text)),
}
_LONGEST = 15


def learn(
    grammar: int, count: int, model: str, rank: int | None, _parents: Sequence[bytes],
    rng: np.random.Generator,
) -> Outcome:  # fmt: skip
    """From `count` different ones of all its strings of 1 to 15 symbols."""
    every = ("".join(bits) for n in range(1, _LONGEST + 1) for bits in product("01", repeat=n))
    strings = rng.permutation(list(filter(GRAMMARS[grammar], every)))[:count].tolist()
    options = FitOptions(model, rank, seed=int(rng.integers(2**31)))
    return Outcome({}, model_file.dump(LabelledChain.fit(RawSequences.of(strings), options)))


def write(
    grammar: int, length: int, count: int, parents: Sequence[bytes], rng: np.random.Generator
) -> Outcome:
    """`chance` is the share of grammatical strings among random ones."""
    fitted = model_file.load(parents[0], LabelledChain)
    drawn = fitted.sample(count, length, RawSequences.of([""]), int(rng.integers(2**31)))
    row = {"model": fitted.chain.family.name, "rank": fitted.chain.rank}
    for name, codes in ("grammatical", drawn), ("chance", rng.integers(2, size=drawn.shape)):
        strings = map("".join, fitted.alphabet.decode(codes))
        row[name] = float(np.mean(list(map(GRAMMARS[grammar], strings))))
    return Outcome(row, parents[0])
