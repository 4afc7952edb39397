"""Trees, stars and their mixtures, as a user meets them."""

import io
import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import tnexp as library
from tnexp.contraction.threads import one_core
from tnexp.fitting import choices
from tnexp.fitting.teams import Teams

from support import (
    QUICK,
    TABLE_NAMES,
    entropy,
    joint,
    make_rows,
    markov_codes,
    opened,
    random_codes,
    refusal,
    tnexp,
)

RNG = np.random.default_rng


def hub(count, columns=6, seed=0):
    """Every column is a noisy copy of the first."""
    codes = random_codes([3] * columns, count, seed)
    codes = np.where(RNG(seed + 1).random(codes.shape) < 0.7, codes[:, :1], codes)
    return pd.DataFrame(codes, columns=[f"q{k}" for k in range(columns)]).map("abc".__getitem__)


def classes(count=600, seed=0):
    """Two latent classes, of 70% and 30%, and each row's own."""
    rng = RNG(seed)
    truth = rng.random(count) < 0.3
    cells = rng.random((count, 8)) < np.where(truth, 0.85, 0.15)[:, None]
    return pd.DataFrame(np.where(cells, "y", "n"), columns=list("abcdefgh")), truth


@pytest.mark.parametrize("plain", [True, False])
@pytest.mark.parametrize("topology", ["tree", "star"])
@pytest.mark.parametrize("name", TABLE_NAMES)
def test_every_family_learns_every_topology(name, topology, plain):
    frame, test = hub(400), hub(2000, seed=5)
    frame = frame.mask(RNG(2).random(frame.shape) < 0.05)
    model = library.DensityModel(name, 3, plain=plain, topology=topology, effort=0.03).fit(frame)
    best = np.log(3) - 5 * (0.8 * np.log(0.8) + 0.2 * np.log(0.1))
    assert -model.score(test) < best + 0.45  # independent columns lie 2.3 above
    model.save("m.npz")
    (network,) = opened().members
    assert (network.topology.shape, network.family.name) == (topology, name)
    codes = test.map("abc".index).to_numpy()
    np.testing.assert_allclose(np.exp(model.score_samples(test)), joint(network)[*codes.T])
    assert library.load("m.npz").topology == topology


@pytest.mark.parametrize("topology", [None, "tree", "star"])
@pytest.mark.parametrize(
    "codes",
    [
        [[0]] * 9 + [[1]],
        [[0, 1], [1, 0]] * 5,
        [[0, 1, 2]],
        [[0, 0, 0]] * 3,
        [[0, 1, 1], [0, 2, 2]] * 9,
    ],
    ids=["one column", "two columns", "one row", "identical rows", "constant and identical"],
)
@pytest.mark.parametrize("options", [{}, {"rank": 50, "model": "bm_complex"}, {"plain": True}])
def test_the_smallest_tables(codes, topology, options):
    model = library.DensityModel(topology=topology, effort=0.02, **options).fit(codes)
    assert entropy(codes) - 1e-9 <= -model.score(codes) < entropy(codes) + 0.4
    assert model.sample(2).shape == (2, len(codes[0]))


@pytest.mark.parametrize("name", TABLE_NAMES)
def test_a_tree_of_rank_1_has_independent_columns(name):
    codes = markov_codes(100, 5)
    model = library.DensityModel(name, 1, plain=True, topology="tree", effort=0.02).fit(codes)
    assert -model.score(codes) == pytest.approx(sum(map(entropy, codes.T)), abs=1e-5)


def test_a_star_of_5000_columns_finds_its_classes():
    rng = RNG(0)
    truth = rng.integers(2, size=40)
    codes = rng.random((40, 5000)) < rng.uniform(0.1, 0.9, (2, 5000))[truth]
    model = library.DensityModel(rank=2, topology="star", effort=0.01).fit(codes)
    assert len(set(zip(truth, model.states(codes)["class"], strict=True))) == 2


def test_the_default_keeps_a_weak_dependence_between_distant_columns():
    """A trait makes one state of a slowly changing sequence more likely, and so its last step."""
    rng = RNG(0)
    trait, state, months = rng.random(800) < 0.4, rng.integers(3, size=800), {}
    for month in range(40):
        fresh = np.where(rng.random(800) < 0.6 * trait, 0, rng.integers(3, size=800))
        months[f"m{month}"] = state = np.where(rng.random(800) < 0.1, fresh, state)
    frame = pd.DataFrame({"trait": trait, **months})
    model = library.DensityModel(effort=0.5).fit(frame)
    for month in ("m15", "m39"):
        seen = (frame[month] == 0).groupby(trait).mean()
        said = [model.marginal(month, {"trait": t})["probability"][0] for t in (False, True)]
        assert said[1] - said[0] > 0.6 * (seen[True] - seen[False]) > 0.1


def test_a_teams_members_together_see_each_row_once():
    teams = Teams(make_rows(markov_codes(300, 6)).distinct(), RNG(0))
    assert sum(teams.share(3, member) for member in range(3, 6)) == pytest.approx(1)
    np.testing.assert_allclose(sum(teams._factors(3, m, 0.2) for m in range(3)), 1, rtol=1e-6)


def test_teams_do_not_memorise_a_table_of_many_labels():
    train, test = (random_codes([60] * 6, 600, seed).astype(str) for seed in (0, 1))
    model = library.DensityModel(types=dict.fromkeys(range(6), "label"), effort=0.3).fit(train)
    assert -model.score(test) < 6 * np.log(60) + 0.35


def test_the_default_is_a_mixture_of_trees_on_any_number_of_cores():
    hub(600, 12).to_csv("t.csv", index=False)
    done = tnexp("fit", "t.csv", "-o", "m.npz", "--topology", "tree", "--effort", 0.5, "--jobs", 3)
    assert re.search(r"model: a mixture of \d+ trees", done.stdout)
    assert "left" in done.stderr
    with one_core():
        tnexp("fit", "t.csv", "-o", "one.npz", "--topology", "tree", "--effort", 0.5)
    assert Path("one.npz").read_bytes() == Path("m.npz").read_bytes()
    meta = json.loads(str(np.load("m.npz")["meta"]))
    assert meta["format"] == 2
    assert sum(member["weight"] for member in meta["members"]) == pytest.approx(1)
    assert "--topology chain" in refusal("export", "m.npz", "--to", "hmm", "-o", "h.npz")
    assert "--topology star" in refusal("states", "m.npz", "t.csv")
    with pytest.raises(AttributeError, match="topology='chain'"):
        _ = library.load("m.npz").cores_


@pytest.mark.parametrize("options", [["--topology", "chain"], ["--model", "hmm"], ["--rank", 3]])
def test_these_options_give_a_chain(options):
    hub(300).to_csv("t.csv", index=False)
    tnexp("fit", "t.csv", "-o", "m.npz", "--effort", 0.1, *options)
    np.testing.assert_allclose(joint(opened().as_chain()), joint(opened()))
    assert len(library.load("m.npz").cores_) == 6


def test_a_star_has_classes():
    frame, truth = classes()
    frame.to_csv("t.csv", index=False)
    tnexp("fit", "t.csv", "-o", "m.npz", "--topology", "star", "--effort", 0.3)
    states = pd.read_csv(io.StringIO(tnexp("states", "m.npz", "t.csv").stdout))
    assert list(states) == ["row", "class", "p_1", "p_2"]
    assert states["row"].tolist() == list(range(2, 602))
    assert ((states["class"] == 2) == truth).mean() > 0.97
    pd.testing.assert_frame_equal(library.load("m.npz").states(frame), states.drop(columns="row"))
    text = tnexp("info", "m.npz").stdout
    for name, expected in ("share", [0.7, 0.3]), ("a = y", [0.15, 0.85]):
        found = re.search(rf"(\S+) +(\S+)  {name}\n", text).groups()
        np.testing.assert_allclose(np.array(found, float), expected, atol=0.06)


def test_info_draws_the_tree_and_names_what_is_lost():
    codes = markov_codes(2000, 5)
    frame = pd.DataFrame(codes, columns=list("abcde")).assign(f=np.roll(codes[:, 0], 7))
    frame["f"] = frame["f"].where(np.arange(2000) % 5 == 0, frame["c"])
    frame.to_csv("t.csv", index=False)
    options = ["--plain", "--model", "hmm", "--topology", "tree", "--effort", 0.05]
    tnexp("fit", "t.csv", "-o", "m.npz", "--rank", 3, *options)
    text = tnexp("info", "m.npz").stdout
    assert re.findall(r"\n  (.*● \w):", text) == ["● c", "├─● f", "├─● b", "│ ● a", "● d", "● e"]
    assert "15; the model keeps at least a third of each" in text
    tnexp("fit", "t.csv", "-o", "m.npz", "--rank", 1, *options)
    text = tnexp("info", "m.npz").stdout
    assert "less than a third of 15" in text
    assert tnexp("info", "m.npz", "--table", "t.csv").stdout == text
    nats = [float(x) for x in re.findall(r"data (\S+), model 0.000", text)]
    assert len(nats) == 10
    assert nats == sorted(nats, reverse=True)


def test_the_plot_names_what_no_font_can_write():
    hub(100, 3).set_axis(["plain", "возраст", "\U00012000\U0010fffd"], axis=1).to_csv(
        "t.csv", index=False
    )
    tnexp("fit", "t.csv", "-o", "m.npz", "--plain", "--model", "hmm", "--rank", 2, "--effort", 0.01)
    note = tnexp("info", "m.npz", "--plot", "mi.png").stderr
    assert "3: \U00012000" in note
    assert "возраст" not in note


def test_compare_ranks_every_topology_and_the_mixture():
    hub(300).to_csv("t.csv", index=False)
    text = tnexp("compare", "t.csv", "--ranks", 3, "--jobs", 1).stdout
    frame = pd.read_parquet("results/compare_t.parquet")
    assert frame["topology"].value_counts().to_dict() == {"chain": 6, "tree": 6, "star": 1}
    assert "latent classes" in text
    assert "mixture" in text
    assert opened("results/compare_t.npz").is_chain
    for row in frame.dropna(subset="topology").itertuples():
        assert opened(row.model_file).members[0].topology.shape == row.topology
    assert "compare_t: ok" in tnexp("check").stdout
    tnexp("compare", "t.csv", "--ranks", 3, "--models", "hmm", "--topology", "tree", "--out", "o")
    assert opened("o/results/compare_t.npz").members[0].topology.shape == "tree"


def test_fig4_trees_shares_its_chains_with_fig4():
    settings = [f"--set={s}" for s in ("datasets=flare", "ranks=1-3", f"search={QUICK}")]
    tnexp("run", "fig4", "--jobs", 1, "--no-plot", *settings)
    tnexp("run", "fig4_trees", "--jobs", 1, *settings)
    chains, both = (pd.read_parquet(f"results/{name}.parquet") for name in ("fig4", "fig4_trees"))
    assert both[both["topology"] != "tree"]["nll"].tolist() == chains["nll"].tolist()
    assert (both["topology"] == "tree").sum() == 18
    assert "on a tree" in tnexp("check", "fig4_trees").stdout
    assert "only chains" in refusal("run", "fig4_sgd", "--set", "topology=tree")


def test_a_wrong_topology_is_refused():
    np.save("t.npy", np.ones((2, 2)))
    options = ["--model", "mps_pos", "--rank", 1, "--topology", "tree"]
    assert "leave out --topology" in refusal("fit", "t.npy", "-o", "m.npz", *options)
    with pytest.raises(ValueError, match="'chain', 'tree', 'star'"):
        library.DensityModel(topology="ring").fit(hub(20))


def test_a_markov_chain_needs_no_teams():
    """One network keeps all of its dependences, so teams would only divide the rows."""
    rows = make_rows(markov_codes(1500, 8))
    chain = library.DensityModel("hmm", 3, effort=0.3).fit(rows.codes).fitted_.density.members[0]
    alone = library.DensityModel("hmm", 1).fit(rows.codes).fitted_.density.members[0]
    assert choices._keeps_all(chain, rows)
    assert not choices._keeps_all(alone, rows)
