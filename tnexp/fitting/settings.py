"""What a user can say about a fit. Each record is checked before any work."""

import math
from dataclasses import dataclass

from tnexp.errors import InputError, require_from, unknown
from tnexp.fitting.spec import Spec
from tnexp.models.families import family_named
from tnexp.models.topology import CHAIN, SHAPES


@dataclass(frozen=True)
class FitOptions:
    """None leaves a choice to validation. `effort` scales the work spent on choosing."""

    model: str | None = None
    rank: int | None = None
    purification: int = 2
    plain: bool = False
    seed: int = 0
    effort: float = 1.0
    topology: str | None = None

    def __post_init__(self) -> None:
        if self.topology not in (None, *SHAPES):
            raise unknown("topology", self.topology, SHAPES)
        if self.model is not None:
            family_named(self.model)
        rank = 1 if self.rank is None else self.rank
        require_from(1, whole=True, rank=rank, purification=self.purification)
        if not 0 < self.effort < math.inf:
            raise InputError(f"the effort must be above 0, not {self.effort!r}")

    @property
    def shape(self) -> str | None:
        """A family or a rank that is named means a chain, unless a topology is named too."""
        return self.topology or (CHAIN if self.model or self.rank or self.plain else None)

    def with_defaults(self, name: str, rank: int) -> Spec:
        return Spec.of(self.model or name, int(self.rank or rank), int(self.purification))


@dataclass(frozen=True)
class Budget:
    """How long to search. A step is one evaluation of the loss and its gradient.

    starts     random starting points
    growths    starting points made from each parent
    kicks      attempts to improve the best so far by disturbing it and its rows' weights
    screen     steps for each of those
    polish     steps for the winner
    tolerance  screening stops when a step gains less: nats, or for a tensor a share of the KL
    slack      the next kick may start from a fit this much worse than the best; same unit
    taper      above this rank, starts and kicks fall as (taper / rank)²; 0 keeps them
    retries    further whole searches for a tensor whose KL is below `near` but not exact;
               there, local optima differ by decades
    pursuits   stretches of `pursuit.pursue` for such a tensor; the k-th needs a KL below near / k
    """

    starts: int = 4
    growths: int = 1
    kicks: int = 8
    screen: int = 100
    polish: int = 400
    tolerance: float = 1e-4
    slack: float = 0.02
    taper: int = 0
    retries: int = 0
    near: float = 1e-3
    pursuits: int = 0

    def __post_init__(self) -> None:
        require_from(0, **vars(self))

    def share(self, rank: int) -> float:
        """Of the starts and kicks. Rank 1 has a single optimum, and needs none."""
        return (rank > 1) * (min(1.0, (self.taper / rank) ** 2) if self.taper else 1.0)

    def steps(self, rank: int) -> float:
        """About how many steps a search takes."""
        tries = 2 * self.growths + (self.starts + self.kicks) * self.share(rank)
        return tries * self.screen + self.polish


@dataclass(frozen=True)
class Sweeping:
    """How long to sweep.

    passes  from one end of the chain to the other
    steps   conjugate-gradient steps on each pair of cores
    noise   the variance of random factors on the rows' weights, at first; they fade to none.
            They let amplitudes change sign, which the likelihood alone never allows.
    cutoff  the share of a pair's squared norm that the last passes may cut to shrink its bond
    polish  L-BFGS steps on the whole chain at the end, to repair what truncation cost
    taper   above this rank, polish falls as taper / rank; 0 keeps it
    """

    passes: int = 16
    steps: int = 3
    noise: float = 0.0
    cutoff: float = 1e-10
    polish: int = 40
    taper: int = 0

    def __post_init__(self) -> None:
        require_from(0, **vars(self))
        require_from(1, passes=self.passes, steps=self.steps)

    @property
    def early(self) -> int:
        """The passes over which the noise fades. The cutoff applies after them."""
        return int(0.9 * self.passes)


@dataclass(frozen=True)
class PaperTraining:
    """The defaults are the paper's, with its "epoch" read as in its code: one batch.

    starts  runs at each learning rate
    pilot   batches after which the worse half of all runs is dropped, and so again each time
            that their length has doubled; with 0, every run takes all `steps`
    """

    batch: int = 20
    steps: int = 20_000
    starts: int = 10
    learning_rates: tuple[float, ...] = tuple(10.0**k for k in range(-5, 6))
    pilot: int = 0
    hmm_starts: int = 10
    hmm_steps: int = 1000

    def __post_init__(self) -> None:
        counts = {k: n for k, n in vars(self).items() if k not in ("learning_rates", "pilot")}
        require_from(1, **counts)
        require_from(0, pilot=self.pilot)
        if min(self.learning_rates, default=0) <= 0:
            raise InputError("learning rates must be above 0")

    @property
    def runs(self) -> int:
        return self.starts * len(self.learning_rates)
