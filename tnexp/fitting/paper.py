"""The paper's own training: minibatch SGD from N(0, 1) cores, and plain Baum-Welch for the HMM."""

from collections.abc import Sequence
from functools import partial
from itertools import chain, islice

import numpy as np

from tnexp.contraction.blocks import Contraction
from tnexp.fitting import moves
from tnexp.fitting.settings import PaperTraining
from tnexp.fitting.spec import Spec
from tnexp.models.network import TensorNetwork
from tnexp.optimise.batches import epochs
from tnexp.optimise.em import em
from tnexp.optimise.objectives import NLL
from tnexp.optimise.protocols import BUDGET, Fit, best_of, settle

# The NLL of the whole table is taken after this many batches, and the best one counts.
_CHECK = 100


def normal_start(blank: TensorNetwork, rng: np.random.Generator) -> TensorNetwork:
    """Cores of N(0, 1) entries. For `mps_pos` these are the entries' square roots."""
    parts = (rng.standard_normal((blank.layout.parts, *shape)) for shape in blank.shapes)
    return blank.with_params(np.concatenate([np.moveaxis(p, 0, -1) for p in parts], axis=None))


class Descent:
    """SGD from one start at one learning rate. `best` is the best chain that it has passed."""

    def __init__(self, start: TensorNetwork, rate: float) -> None:
        self.free, self.rate = start.params.copy(), rate
        self.best = Fit(start, status=f"{BUDGET}, learning rate {rate:g}")
        self._roots, self._parts = start.family.nonnegative, start.layout.parts

    def _params(self) -> np.ndarray:
        return self.free * self.free if self._roots else self.free.copy()

    def step(
        self, batch: Contraction, pull: np.ndarray, norm: Contraction, push: np.ndarray
    ) -> None:
        """Step against the batch's mean gradient: for complex cores, the Wirtinger derivative."""
        params, gradient = self._params(), np.zeros(len(self.free))
        batch(params, pull, gradient)
        norm(params, push, gradient)
        gradient *= 2 * self.rate * self.free if self._roots else self.rate / self._parts
        self.free -= gradient

    def note(self, objective: NLL) -> None:
        network = self.best.network.with_params(self._params())
        self.best = best_of(self.best, Fit(network, objective.loss(network), self.best.status))


def sgd(
    runs: Sequence[Descent], objective: NLL, size: int, steps: int, rng: np.random.Generator
) -> None:
    """Advance runs of one layout side by side, on the same batches of rows drawn by weight."""
    layout, pull, push = runs[0].best.network.layout, np.full(size, -1 / size), np.ones(1)
    batches = chain.from_iterable(epochs(_CHECK * size, size, rng, objective.weights))
    with np.errstate(over="ignore", invalid="ignore"):  # a run that diverges keeps its best
        for step, picks in enumerate(islice(batches, steps), 1):
            batch = Contraction(layout, objective.rows.codes[picks])
            for run in runs:
                run.step(batch, pull, layout.normaliser, push)
                if step % _CHECK == 0 or step == steps:
                    run.note(objective)


def fit_as_in_paper(
    spec: Spec, objective: NLL, how: PaperTraining, rng: np.random.Generator
) -> Fit:
    """The best of all runs.

    No learning rate is chosen as such. A real amplitude near 0 gives a huge step, which inflates
    the cores and all but stops that run, so one run says little about its rate.
    """
    blank = spec.blank(objective.rows.sizes, trimmed=False)
    if spec.family.factored:
        starts = (moves.random_start(blank, objective, rng) for _ in range(how.hmm_starts))
        plain = partial(em, momentum=False)
        return best_of(*(settle(plain, start, objective, how.hmm_steps, 1e-6) for start in starts))
    rates = [rate for rate in how.learning_rates for _ in range(how.starts)]
    runs, done = [Descent(normal_start(blank, rng), rate) for rate in rates], 0
    while done < how.steps:
        more = min(done or how.pilot or how.steps, how.steps - done)
        sgd(runs, objective, how.batch, more, rng)
        runs = sorted(runs, key=lambda run: run.best.loss)[: (len(runs) + 1) // 2]
        done += more
    return runs[0].best
