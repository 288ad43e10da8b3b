"""Both engines against sums written out in full, on banks small enough for that."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.stats import entropy

from ipbook.models.exemplars import engine as shared
from ipbook.models.exemplars.bank import make_bank
from ipbook.models.exemplars.batched import Batched
from ipbook.models.exemplars.evidence import FAINT, Trust, evidence_from
from ipbook.models.exemplars.fitted import FittedExemplars
from ipbook.models.exemplars.likeness import learn_likeness
from ipbook.models.exemplars.settings import Settings
from ipbook.models.exemplars.surprises import UNITS
from ipbook.models.protocol import Reveal, Sample
from ipbook.pursuit.loop import Asker
from ipbook.pursuit.rules import Budget
from ipbook.queries.layout import Layout

SETTINGS = Settings(0.5, 0.4, 0.5, 0.1, fading=0.1, full_sharpness=0.3)
TRUST = Trust(early=(0.9, 0.1, 1.0, 2.0), late=(0.5, 0.3, 0.0, 4.0), span=(0, 24))
ENGINES = ["compiled", "batched", pytest.param("cuda", marks=pytest.mark.cuda)]


def windows(side, k):
    pixels = np.arange(side * side).reshape(side, side)
    return np.lib.stride_tricks.sliding_window_view(pixels, (k, k)).reshape(-1, k * k)


LAYOUTS = {
    "patches": Layout.of([2] * 36, windows(6, 3), grid=(6, 6)),
    "greys": Layout.of([3] * 36, windows(6, 2), 3, grid=(6, 6)),
    "sampled": Layout.of([2] * 36, windows(6, 4), grid=(6, 6)),
    "columns": Layout.of([2, 3, 5, 4, 2, 17], costs=[1, 2, 1, 3, 1, 5]),
    "panels": Layout.of([2, 3, 5, 4, 2, 3], [[0, 1], [2], [3, 4, 5], [1, 2]]),
}


def build(name, engine, n=60, copies=3, hidden=()):
    layout, random = LAYOUTS[name], np.random.default_rng(1)
    labels = np.arange(n) % 4 % 3
    templates = random.integers(layout.n_values, size=(3, layout.n_atoms))
    noise = random.integers(layout.n_values, size=(n, layout.n_atoms))
    atoms = np.where(random.random(noise.shape) < 0.6, noise, templates[labels]).astype(np.uint8)
    sample = Sample(atoms, labels, layout, np.array([0.2, 0.5, 0.3]), np.arange(n))
    on = torch.device("cuda" if engine == "cuda" else "cpu")
    tables = () if layout.grid else learn_likeness(sample, 0).tables
    bank = make_bank(sample, np.arange(n), copies if layout.grid else 1, SETTINGS, 0, on, tables)
    engine = Batched(bank, layout) if engine == "batched" else None
    settings = replace(SETTINGS, trust=TRUST) if layout.grid else SETTINGS
    return FittedExemplars(bank, sample, settings, hidden, engine), atoms


def nats_of(bank):
    """Rows × exemplars."""
    rows, everyone = (
        torch.arange(n, device=bank.packed.device) for n in (len(bank.surprises.planes), len(bank))
    )
    return bank.surprises.at(rows[:, None], everyone).cpu().numpy() / UNITS


def exact_weights(model, atoms, values, sharpness, hidden=()):
    """Each exemplar's weight over its class's size, exemplars × classes."""
    bank = model.bank
    nats = nats_of(bank)[bank.first_row[atoms] + values].sum(axis=0)
    member = np.repeat(np.eye(3), np.diff(bank.starts), axis=0)
    member[np.isin(bank.examples, hidden).repeat(bank.copies)] = 0
    return np.exp(-sharpness * nats)[:, None] * member / member.sum(axis=0)


def exact_evidence(model, atoms, values, sharpness, hidden=()):
    """The evidence, and each exemplar's share of its class after the tilt."""
    plain, sharp = (exact_weights(model, atoms, values, k * sharpness, hidden) for k in (1, 2))
    logs = [
        np.log(w.sum(0) / w.sum(0).max() + FAINT**k) for k, w in enumerate([plain, sharp], start=1)
    ]
    shares, misfits = plain / plain.sum(axis=0), [np.zeros(3)] * 2
    if model.layout.grid:
        bits = model.bank.bits
        flat = np.unpackbits(model.bank.packed.cpu().numpy().view(np.uint8), 1, bitorder="little")
        theirs = flat.reshape(len(flat), -1, bits) @ 2 ** np.arange(bits)
        errors = (theirs[:, atoms] - values) / (model.layout.n_values[0] - 1)
        tilted = shares * np.exp(-2 * sharpness * errors @ errors.T @ shares)
        tilted /= tilted.sum(axis=0)
        misfits = [-sharpness * ((errors.T @ each) ** 2).sum(axis=0) for each in (shares, tilted)]
        shares = tilted
    return np.column_stack(logs + misfits), shares


def exact_joint(model, atoms, values, sharpness):
    """The posterior probability of each exemplar, exemplars × classes."""
    evidence, shares = exact_evidence(model, atoms, values, sharpness)
    late, trust = np.log1p(len(atoms)) / np.log1p(24), model.settings.trust
    weights = np.array(trust.early) + min(late, 1) * np.subtract(trust.late, trust.early)
    joint = shares * np.exp(evidence @ weights) * model.prior
    return joint / joint.sum()


def sharpness_after(model, atoms, values):
    return model.update([model.start(0)], [Reveal(atoms, values, 0)])[0].swarm.sharpness


def exact_information(model, joint, atoms):
    chances = np.exp(-nats_of(model.bank))
    rows = [model.bank.first_row[a] + np.arange(model.layout.n_values[a]) for a in atoms]
    tables = [chances[each] / chances[each].sum(axis=0) for each in rows]
    table = np.array([np.prod(each, axis=0) @ joint for each in itertools.product(*tables)])
    return (entropy(table.sum(0)) + entropy(table.sum(1)) - entropy(table.ravel())) / np.log(2)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", ["patches", "greys", "columns", "panels"])
def test_posterior_and_information_equal_the_sums_written_out(name, engine):
    model, inputs = build(name, engine)
    layout = model.layout
    for x, trace in zip(inputs, Asker(model, layout, [Budget(3)]).pursue(inputs[:3])):
        seen = np.array([], dtype=int)
        for step, query in enumerate(trace.queries):
            sharpness = 1 / np.sqrt(1 + 0.1 * len(seen))
            if layout.grid:
                sharpness = sharpness_after(model, seen, x[seen])
            joint = exact_joint(model, seen, x[seen], sharpness)
            new = np.setdiff1d(layout.atoms_of(query), seen)
            assert trace.posteriors[step] == pytest.approx(joint.sum(axis=0), abs=1e-3)
            expected = exact_information(model, joint, new)
            assert trace.information[step] == pytest.approx(expected, abs=1e-3)
            seen = np.union1d(seen, new)


@pytest.mark.parametrize("engine", ENGINES)
def test_sampled_information_averages_to_the_enumerated(engine):
    model, inputs = build("sampled", engine)
    only = np.arange(model.layout.n_queries)[None].repeat(200, axis=0) == 0
    seen = np.array([0, 1, 2, 3, 6])
    reveals = [Reveal(seen, inputs[0, seen], seed) for seed in range(200)]
    states = model.update([model.start(0)] * 200, reveals)
    joint = exact_joint(model, seen, inputs[0, seen], states[0].swarm.sharpness)
    expected = exact_information(model, joint, np.setdiff1d(model.layout.atoms_of(0), seen))
    bits = model.choose(states, only)[1]
    assert bits.std() > 0
    assert bits.mean() == pytest.approx(expected, abs=3 * bits.std() / 200**0.5)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_column_is_chosen_by_information_for_its_cost(engine):
    model, _ = build("columns", engine)
    joint = exact_joint(model, np.array([], int), np.array([], int), 1)
    worth = np.array([exact_information(model, joint, [j]) for j in range(6)]) / model.layout.costs
    allowed = np.ones((1, 6), bool)
    for expected in np.argsort(-worth):
        assert model.choose([model.start(0)], allowed)[0] == expected
        allowed[0, expected] = False


@pytest.mark.parametrize("engine", ENGINES)
def test_the_sharpness_leaves_the_root_of_the_examples_with_weight(engine):
    model, inputs = build("patches", engine, n=400, copies=2)
    for seen in (np.arange(18), np.arange(36)):
        values = 1 - inputs[0, seen]
        sharpness = sharpness_after(model, seen, values)
        found = [exact_weights(model, seen, values, sharpness * k) for k in (1, 2 ** (1 / 8))]
        weights = np.array(found) @ np.diff(model.bank.starts)
        kept, sharper = weights.sum(axis=1) ** 2 / (weights**2).sum(axis=1) / 2
        # The engine counts surprises in bins of half a nat, so it is a little off.
        assert kept > 0.9 * 20 and sharper < 1.1 * 20


@pytest.mark.parametrize("engine", ENGINES)
def test_particles_stand_for_a_large_bank(engine):
    model, inputs = build("greys", engine, n=6000)
    seen = np.arange(12)
    deep = model.start(0)._replace(depth=10)
    reveals = [Reveal(seen, inputs[0, seen], seed) for seed in range(16)]
    states = model.update([deep] * 16, reveals)
    assert len(states[0].swarm.particles) <= shared.PARTICLES[-1] + 3
    expected, _ = exact_evidence(model, seen, inputs[0, seen], states[0].swarm.sharpness)
    assert states[0].evidence[:, :2] == pytest.approx(expected[:, :2], abs=2e-3)
    assert np.mean([state.evidence for state in states], 0) == pytest.approx(expected, abs=0.03)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", ["greys", "columns"])
def test_whole_inputs_and_hidden_examples(name, engine, monkeypatch):
    monkeypatch.setattr("ipbook.models.exemplars.fitted.COLUMNS_AT_ONCE", 4)
    hidden = [0, 1, 2, 7]
    model, inputs = build(name, engine, hidden=hidden)
    atoms = np.arange(model.layout.n_atoms)
    for x, found in zip(inputs, model.full_evidence(inputs[:5])):
        tried = shared.SHARPNESSES if model.layout.grid else [0.3]
        gaps = [abs(exact_evidence(model, atoms, x, s, hidden)[0] - found).max() for s in tried]
        assert min(gaps) < 0.01


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("name", ["patches", "greys"])
def test_a_shortlist_is_a_bank_with_the_other_families_hidden(name, engine):
    model, inputs = build(name, engine)
    bank, atoms = model.bank, np.arange(model.layout.n_atoms)
    families = np.random.default_rng(0).permutation(60)[:20]
    hidden = np.delete(bank.examples, families)
    step = shared.Step(
        bank.first_row + inputs[0], inputs[0].astype(np.int16), np.ones(3, bool), 0.2, 0, 999, 0
    )
    sums = model.engine.add_within(families[None], [step], np.ones(3))
    sizes = 3 * np.bincount(model.sample.labels[bank.examples[families]])
    expected, _ = exact_evidence(model, atoms, inputs[0], 0.2, hidden)
    assert evidence_from(sums, sizes)[0] == pytest.approx(expected, abs=2e-3)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_hopeless_class_is_dropped_for_good_and_the_others_keep_their_odds(engine, monkeypatch):
    monkeypatch.setattr("ipbook.models.exemplars.fitted.LARGE", 0)
    model, inputs = build("patches", engine)
    state = model.start(0)._replace(posterior=np.array([0.5, 1e-5, 0.5]))
    for seen in (np.arange(4), np.arange(4, 9)):
        (state,) = model.update([state], [Reveal(seen, inputs[1, seen], 0)])
        assert state.posterior[1] < 1e-4
        state = state._replace(posterior=model.prior)
    seen = np.arange(9)
    expected, _ = exact_evidence(model, seen, inputs[1, seen], state.swarm.sharpness)
    assert state.evidence[0] - state.evidence[2] == pytest.approx(
        expected[0] - expected[2], abs=0.01
    )


@pytest.mark.parametrize("engine", ENGINES)
def test_a_panel_gives_nearly_the_information_of_the_whole_bank(engine):
    model, inputs = build("greys", engine, n=3000)
    seen = np.arange(8)
    states = model.update([model.start(0)] * 6, [Reveal(seen, x[seen], 0) for x in inputs[:6]])
    queries, bits = model.choose(states, np.tile(np.arange(25) > 11, (6, 1)))
    for x, state, query, found in zip(inputs, states, queries, bits):
        joint = exact_joint(model, seen, x[seen], state.swarm.sharpness)
        expected = exact_information(model, joint, model.layout.atoms_of(query))
        assert found == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize("engine", ENGINES)
def test_a_whole_picture_owes_nothing_to_those_before_it(engine, monkeypatch):
    monkeypatch.setattr("ipbook.models.exemplars.fitted.PICTURES_AT_ONCE", 128)
    model, inputs = build("patches", engine, n=400)
    together = model.full_evidence(inputs[:140])
    assert together[-15:] == pytest.approx(model.full_evidence(inputs[125:140]))


@pytest.mark.parametrize("engine", ENGINES[1:])
@pytest.mark.parametrize("name", LAYOUTS)
def test_the_engines_ask_the_same_questions(name, engine):
    """The bank is large enough that particles are drawn, and not all kept."""
    traces = []
    for each in ("compiled", engine):
        model, inputs = build(name, each, n=2400, copies=2)
        traces.append(Asker(model, model.layout, [Budget(4)]).pursue(inputs[:8]))
    same = [(a, b) for a, b in zip(*traces) if np.array_equal(a.queries, b.queries)]
    assert len(same) >= 7  # rounding may break a near tie
    for a, b in same:
        assert a.posteriors == pytest.approx(b.posteriors, abs=2e-3)
        assert a.information == pytest.approx(b.information, abs=5e-3)


@pytest.mark.parametrize("name", ["patches", "columns"])
def test_a_state_is_overwritten_only_by_its_last_answer(name):
    model, inputs = build(name, "compiled")
    asker = Asker(model, model.layout, [Budget(4)])
    for x, trace in zip(inputs, asker.pursue(inputs)):  # these share states, and part
        node = asker.root()
        while node.waiting:
            before, answer = node.state.swarm.total.copy(), x[model.layout.atoms_of(node.query)]
            (child,) = asker.children([node], [answer], [False])
            assert np.array_equal(node.state.swarm.total, before)
            node = child
        assert np.array_equal(node.trace.queries, trace.queries)
        assert np.array_equal(node.trace.posteriors, trace.posteriors)
