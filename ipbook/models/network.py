"""A network that predicts the label, and the unseen answers, from any set of answers.

With h the answers so far, one head gives p(y | h), and another p(x_j | y, h) for every atom j.
Together they give each atom's information, H(X_j | h) - H(X_j | Y, h). Both learn by log-loss, on
training rows with some atoms hidden: at random, or as the network's own pursuit leaves them.
"""

import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from pydantic import PositiveInt
from pydantic.dataclasses import dataclass as checked
from scipy.special import ndtri
from torch import Tensor, nn
from torch.nn import functional as F

from ipbook.arrays import Array
from ipbook.data.splits import hold_out
from ipbook.devices import resolve_device
from ipbook.models.masked import UNSEEN, MaskedModel
from ipbook.models.naive_bayes import FittedNaiveBayes, NaiveBayes
from ipbook.models.protocol import HeldOut, Sample
from ipbook.progress import progress
from ipbook.queries.layout import Layout
from ipbook.training import seeded

HELD_OUT = 1000  # rows, at most
RATE, DECAY = 0.005, 0.1
ROUNDS, PATIENCE = 12, 3  # the held-out rows are scored after each, and so many worse ones end it
PURSUED, DEPTH = 768, 10  # rows that are pursued at a time, and questions for each
FOLLOWED = 0.6  # of the masks come from pursuit
ANSWERS = 2.0  # the weight of the answers' loss
RIVALS = 0.1  # information is summed over classes that are at least so likely beside the runner-up


@checked(frozen=True)
class MaskedNetwork:
    """A network that predicts the label, and the answers to come, from any set of answers.

    It trains on the CPU or a GPU, and asks on the CPU. A fifth of the rows, or at most 1,000, are
    held out at first, to judge when to stop training.

    Args:
        width: The size of its hidden layers. The default grows with the rows, from 64 to 160.
        steps: The most batches that it trains on. The default grows from 240 to 2,700.
    """

    width: PositiveInt | None = None
    steps: PositiveInt | None = None

    def fit(self, sample: Sample, seed: int, device: str | None) -> "FittedNetwork":
        """Train on most of the rows, and then briefly on all."""
        held = hold_out(sample.labels, sample.groups, HELD_OUT, seed)
        simple = NaiveBayes().fit(sample.only(~held), seed, device)
        first, last = self.train(sample, held, simple, seed, device)
        return replace(last, held_out=HeldOut(np.flatnonzero(held), first))

    def train(
        self, sample: Sample, held: Array, simple: FittedNaiveBayes, seed: int, device: str | None
    ) -> tuple["FittedNetwork", "FittedNetwork"]:
        """The network without the `held` rows, and with them. Its answers start as `simple`'s."""
        n, on = len(sample.labels), resolve_device(device)
        width, batch = (64, 64) if n < 400 else (96, 128) if n < 2500 else (160, 256)
        steps = -(-(self.steps or int(np.clip(n / 3, 240, 2700))) // ROUNDS)
        with seeded(seed), progress("Training the network", ROUNDS + 1) as bar:
            network = Network(sample.layout, len(sample.prior), self.width or width)
            network.start_from(simple, sample.atoms[~held])
            trainer, rest = Trainer(network.to(on), sample, batch, seed), np.flatnonzero(~held)
            trainer.pursue(simple, np.flatnonzero(held))
            trainer.pursue(simple, rest)
            check, losses = trainer.masked(np.flatnonzero(held).repeat(4)), []
            for done in range(1, ROUNDS + 1):
                trainer.learn(rest, steps)
                losses.append(trainer.score(*check) if held.any() else -done)
                if losses[-1] == min(losses):
                    best, rounds = FittedNetwork.of(trainer.average, simple), done
                if done >= rounds + PATIENCE and losses[-1] > 1.005 * min(losses):
                    break
                if done % (2 if n > PURSUED * 2 else 4) == 0 and done < ROUNDS:
                    trainer.pursue(FittedNetwork.of(trainer.average, simple, precise=False), rest)
                bar.update()
            trainer.restore(best)
            trainer.learn(np.arange(n), rounds * steps // 6 + 1)
        return best, FittedNetwork.of(trainer.average, simple)


class Network(nn.Module):
    """A residual network from rows of values, with `UNSEEN` among them, and its two heads."""

    owner: Tensor
    level: Tensor
    last: Tensor
    end: Tensor
    ordered: Tensor
    first: Tensor
    centre: Tensor
    spread: Tensor
    scores: Tensor
    baseline: Tensor

    def __init__(self, layout: Layout, n_classes: int, width: int) -> None:
        super().__init__()
        owner = np.repeat(np.arange(layout.n_atoms), layout.n_values)
        level = np.arange(len(owner)) - layout.first_values[owner]
        scale_end = layout.n_ordered[owner] * (layout.n_ordered[owner] > 2)
        ordered = level < scale_end
        # An input counts while its atom is below `end`, and is lit from `level` to `last`.
        end, last = np.where(ordered, scale_end, 2**15), np.where(ordered, scale_end - 1, level)
        fixed = {"owner": owner, "first": layout.first_values, "ordered": ordered}
        for name, array in {"level": level, "last": last, "end": end}.items():
            fixed[name] = array.astype(np.float32)[:, None]
        for name, array in fixed.items():
            self.register_buffer(name, torch.as_tensor(array), persistent=False)
        for name in ("centre", "spread", "scores"):
            self.register_buffer(name, torch.zeros(len(owner)))
        self.read = nn.Linear(len(owner) + 2 * layout.n_atoms, width)
        self.blocks = nn.ModuleList(
            nn.Sequential(
                nn.LayerNorm(width),
                nn.Linear(width, width),
                nn.SiLU(),
                nn.Linear(width, width),
            )
            for _ in range(2)
        )
        self.label = nn.Linear(width, n_classes)
        self.narrow = nn.Linear(width, width // 2)
        self.classes = nn.Embedding(n_classes, width // 2)
        self.answers = nn.Parameter(torch.zeros(width // 2, len(owner)))
        self.register_buffer("baseline", torch.zeros(n_classes, len(owner)))

    @torch.no_grad()
    def start_from(self, simple: FittedNaiveBayes, atoms: Array) -> None:
        """Standardise the inputs, and begin with the prior and naive Bayes's answers."""
        scores, above, layout = [], [], simple.layout
        for column, n_values, end in zip(atoms.T, layout.n_values, layout.n_ordered):
            scale, rest = np.split(np.bincount(column, minlength=n_values), [end * (end > 2)])
            middles = (scale.cumsum() - scale / 2 + 0.5) / (scale.sum() + 1)
            scores += [ndtri(middles), np.zeros(len(rest))]
            above += [scale[::-1].cumsum()[::-1] / max(scale.sum(), 1), rest / len(atoms)]
        self.scores.copy_(torch.as_tensor(np.concatenate(scores)))
        self.centre.copy_(torch.as_tensor(np.concatenate(above)))
        self.spread.copy_(torch.where(self.ordered, 2 / self.end[:, 0].sqrt(), 1.4))
        self.baseline.copy_(torch.as_tensor(simple.chances.T).log())
        self.label.weight.mul_(0.1)
        self.label.bias.copy_(torch.as_tensor(simple.prior).log())

    def forward(self, values: Tensor) -> Tensor:
        """The hidden state. A value on a scale sets the inputs of all the values up to it.

        Arrays are values × rows, and hold no integers or truth values. That halves the time.
        """
        shown = values.T.contiguous().to(self.centre.dtype)
        seen, each = (shown + 1).clamp(max=1), shown.index_select(0, self.owner)
        counted = (each + 1).minimum(self.end - each).clamp_(0, 1)
        lit = (each - self.level).minimum(self.last - each).add_(1).clamp_(0, 1)
        code = lit.sub_(self.centre[:, None]).mul_(self.spread[:, None]).mul_(counted)
        scores = self.scores[self.first + values.clamp(min=0)].T * seen
        state = self.read(torch.cat([code, scores, 0.5 * seen]).T)
        for block in self.blocks:
            state = state + block(state)
        return torch.as_tensor(state)

    def log_odds(self, states: Tensor, labels: Tensor) -> Tensor:
        """Values × states: log-probabilities under these labels, up to a term for each atom."""
        on_scale, steps = self.ordered[:, None].to(states.dtype), self.answers.T.contiguous() / 3
        sums = (steps * (self.spread[:, None] * on_scale)).cumsum(dim=0)  # so scales are smooth
        weights = steps.lerp(sums - sums.index_select(0, self.first[self.owner]), on_scale)
        hidden = F.silu(self.narrow(states) + self.classes(labels))
        inputs = torch.cat([hidden, F.one_hot(labels, len(self.baseline))], dim=1)
        return (torch.cat([weights, self.baseline.T], dim=1) @ inputs.T).clamp(-40, 25)

    def by_atom(self, terms: Tensor) -> Tensor:
        """Sum over each atom's values: from values × rows to atoms × rows."""
        return terms.new_zeros(len(self.first), terms.shape[1]).index_add(0, self.owner, terms)

    def loss(self, values: Tensor, labels: Tensor, seen: Tensor, weights: Tensor) -> Tensor:
        """The log-loss of the label, plus that of the average unseen answer."""
        states = self(torch.where(seen, values, UNSEEN))
        label = F.cross_entropy(self.label(states), labels, reduction="none")
        odds = self.log_odds(states, labels)
        losses = self.by_atom(odds.exp()).log() - odds.gather(0, (self.first + values).T)
        answers = (losses.T * ~seen).sum(dim=1) / (~seen).sum(dim=1).clamp(min=1)
        return (weights * (label + ANSWERS * answers)).mean()


@dataclass(frozen=True, eq=False)
class FittedNetwork(MaskedModel):
    """The trained weights, by name."""

    weights: dict[str, Array]
    precise: bool = True
    held_out: HeldOut | None = field(default=None, repr=False)

    @classmethod
    def of(cls, network: Network, simple: MaskedModel, precise: bool = True) -> "FittedNetwork":
        """A copy of the network as it stands. Training can do without double precision."""
        weights = {name: w.cpu().numpy().copy() for name, w in network.state_dict().items()}
        return cls(simple.layout, simple.synergies, weights, precise)

    @torch.no_grad()
    def predict(self, values: Array) -> Array:
        return np.asarray(self._network.label(self._network(torch.as_tensor(values))).softmax(1))

    @torch.no_grad()
    def information(self, values: Array, posteriors: Array) -> Array:
        network, beliefs = self._network, torch.as_tensor(posteriors)
        states = network(torch.as_tensor(values))
        likeliest = beliefs.topk(min(16 if self.precise else 6, beliefs.shape[1])).values
        kept = beliefs >= torch.maximum(RIVALS * likeliest[:, 1:2], likeliest[:, -1:])
        rows, labels = kept.nonzero(as_tuple=True)
        shares = (beliefs / (beliefs * kept).sum(dim=1, keepdim=True))[rows, labels].to(
            states.dtype
        )
        logs = network.log_odds(states[rows], labels)
        logs -= network.by_atom(logs.exp()).log().index_select(0, network.owner)
        joint = logs.exp().mul_(shares)
        mixed = joint.new_zeros(len(joint), len(values)).index_add_(1, rows, joint)
        within = network.by_atom(joint.mul_(logs))
        nats = network.by_atom(-mixed * mixed.log()).index_add_(1, rows, within)
        return np.asarray(nats.T.numpy() / np.log(2))

    @cached_property
    def _network(self) -> Network:
        with seeded(0):  # making layers draws random numbers, which are the caller's
            network = Network(self.layout, *self.weights["label.weight"].shape)
        network.load_state_dict({name: torch.tensor(w) for name, w in self.weights.items()})
        return (network.double() if self.precise else network).eval()


class Trainer:
    """Trains a network on masked rows, and keeps a moving average of its weights."""

    def __init__(self, network: Network, sample: Sample, batch_size: int, seed: int) -> None:
        self.network, self.average = network, copy.deepcopy(network).eval()
        self.sample, self.batch_size, self.done = sample, batch_size, 0
        self.random, self.values = np.random.default_rng(seed), sample.atoms.astype(np.int16)
        self.weights = sample.weights.astype(np.float32)
        self.optimiser = torch.optim.AdamW(
            network.parameters(), RATE, (0.9, 0.98), weight_decay=DECAY, fused=True
        )
        # The turn at which pursuit showed each atom of each row. At first the order is random.
        self.turns = self.random.random(self.values.shape).argsort(axis=1).astype(np.int16)
        self.pursued = np.zeros(len(self.values), bool)

    def learn(self, rows: Array, steps: int) -> None:
        """Take so many steps, on batches of these rows."""
        pairs = list(self.average.parameters()), list(self.network.parameters())
        for _ in range(steps):
            self.done += 1
            self.optimiser.param_groups[0]["lr"] = RATE * min(self.done / 20, 1)
            self.optimiser.zero_grad()
            self.network.loss(*self.masked(self.random.choice(rows, self.batch_size))).backward()
            self.optimiser.step()
            with torch.no_grad():
                for average, weight in zip(*pairs):
                    average.lerp_(weight, 6 / (6 + self.done))

    @torch.no_grad()
    def score(self, values: Tensor, labels: Tensor, seen: Tensor, weights: Tensor) -> float:
        """The log-loss of the labels, under the averaged weights."""
        logits = self.average.label(self.average(torch.where(seen, values, UNSEEN)))
        return float((F.cross_entropy(logits, labels, reduction="none") * weights).mean())

    def restore(self, fitted: FittedNetwork) -> None:
        """Go back to earlier weights."""
        for network in (self.network, self.average):
            network.load_state_dict({name: torch.tensor(w) for name, w in fitted.weights.items()})

    def masked(self, rows: Array) -> list[Any]:
        """The values, labels, masks and weights of these rows. Short histories are commonest.

        A row that has not been pursued yet borrows the questions of another.
        """
        n_atoms = self.sample.layout.n_atoms
        lengths = np.expm1(self.random.random((len(rows), 1)) * np.log(1.6 * n_atoms + 2)) + 0.5
        followed = self.random.random((len(rows), 1)) < FOLLOWED
        others = self.random.choice(np.flatnonzero(self.pursued), len(rows))
        turns = self.turns[np.where(self.pursued[rows], rows, others)]
        chance = self.random.random((len(rows), n_atoms), np.float32) * n_atoms < 1.5 * lengths
        seen = np.where(followed, turns + 1 <= lengths, chance)
        parts = self.values[rows], self.sample.labels[rows], seen, self.weights[rows]
        return [torch.as_tensor(part).to(self.network.owner.device) for part in parts]

    def pursue(self, model: MaskedModel, rows: Array) -> None:
        """Note the turn at which `model` sees each atom. Now and then its best query is barred."""
        rows = rows[np.argsort(self.pursued[rows] + self.random.random(len(rows)))[:PURSUED]]
        layout, turns = self.sample.layout, self.turns[rows] + DEPTH
        for turn in range(DEPTH):
            seen = turns < turn
            allowed = layout.reveal_any(~seen)
            live = np.flatnonzero(allowed.any(axis=1))
            if not len(live):
                break
            fewer = allowed[live] & (self.random.random(allowed[live].shape) > 0.15)
            fewer |= allowed[live] & ~fewer.any(axis=1, keepdims=True)
            values = np.where(seen, self.values[rows], UNSEEN)[live]
            queries, _ = model.choose_for(values, model.predict(values), fewer)
            places, slots = np.nonzero(layout.reveals[queries] >= 0)
            shown = live[places], layout.reveals[queries[places], slots]
            turns[shown] = np.minimum(turns[shown], turn)
        self.turns[rows], self.pursued[rows] = turns.argsort(axis=1).argsort(axis=1), True
