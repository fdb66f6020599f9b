"""An attention policy learns a typed environment by PPO, and is then cloned from its recording.

The environment speaks in dataclasses: a list of offers, an order that may be None, and a union of
two actions. The network sees and gives their padded form, which follows from the types.

pip install torch ".[arrays,episodes]"
python examples/market_ppo.py
"""

import enum
import importlib
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Any

from annotated_types import Interval, Len

import fehu_py as fh
from fehu_py.episodes import Recorder, load
from fehu_py.vector import BaseVectorEnv, VectorEnv
from fehu_py.vector.wrappers import ConvertArrays
from fehu_py.wrappers import PadAction, PadObservation

# fehu_py is type-checked without torch installed. In your own program, write `import torch`.
torch: Any = importlib.import_module("torch")

MAX_OFFERS, ROUNDS, BUDGET = 6, 8, 2.0
COPIES, RECORDED_EPISODES = 128, 256
WIDTH, EPOCHS, CLIP, ENTROPY_BONUS, LEARNING_RATE = 32, 3, 0.2, 0.03, 3e-3


class Fruit(enum.Enum):
    APPLE = enum.auto()
    PEAR = enum.auto()
    PLUM = enum.auto()


@dataclass(frozen=True)
class Offer:
    fruit: Fruit
    price: Annotated[float, Interval(ge=0, le=1)]
    affordable: bool  # Only an affordable offer may be bought.


@dataclass(frozen=True)
class View:
    offers: Annotated[list[Offer], Len(1, MAX_OFFERS)]
    order: Fruit | None
    cash: Annotated[float, Interval(ge=0, le=BUDGET)]


@dataclass(frozen=True)
class Buy:
    offer: Annotated[int, Interval(ge=0, lt=MAX_OFFERS)]


@dataclass(frozen=True)
class Wait:
    pass


class Market(fh.Env[View, Buy | Wait]):
    """Shop on a budget. Each round has new offers, and perhaps an order, which pays 1 if filled."""

    def _reset(self, seed: int | None, options: fh.Info | None) -> tuple[View, fh.Info]:
        self.rounds_left, self.cash = ROUNDS, BUDGET
        self.view = self.new_round()
        return self.view, {}

    def _step(self, action: Buy | Wait) -> fh.Step[View]:
        profit = self.buy(action.offer) if isinstance(action, Buy) else 0.0
        self.rounds_left -= 1
        self.view = self.new_round()
        return fh.Step(self.view, profit, terminated=not self.rounds_left)

    def buy(self, index: int) -> float:
        if index >= len(self.view.offers) or not self.view.offers[index].affordable:
            raise fh.IllegalAction(f"there is no affordable offer {index}")
        offer = self.view.offers[index]
        self.cash -= offer.price
        return float(offer.fruit is self.view.order) - offer.price

    def new_round(self) -> View:
        prices = self.rng.random(self.rng.integers(1, MAX_OFFERS + 1)).tolist()
        offers = [Offer(self.any_fruit(), price, price <= self.cash) for price in prices]
        return View(offers, self.any_fruit() if self.rng.random() < 0.8 else None, self.cash)

    def any_fruit(self) -> Fruit:
        return list(Fruit)[self.rng.integers(len(Fruit))]


def markets(make: Callable[[], fh.Env[View, Buy | Wait]], copies: int) -> BaseVectorEnv[Any, Any]:
    """Return a vector of environments that gives and takes dicts of tensors."""
    return ConvertArrays(VectorEnv([lambda: PadAction(PadObservation(make()))] * copies), torch)


# A policy chooses among tokens: token 0 stands for Wait, and token i + 1 for Buy(i).
# From a batch of padded views, it gives a distribution over them, and the value of each view.
Policy = Callable[[Any], tuple[Any, Any]]
BUY, WAIT = 0, 1  # The branches of a union are sorted by name.


def actions_of(tokens: Any) -> Any:
    return {
        "branch": torch.where(tokens == 0, WAIT, BUY),
        "value": {"Buy": {"offer": (tokens - 1).clamp(min=0)}, "Wait": {}},
    }


def tokens_of(actions: Any) -> Any:
    return torch.where(actions["branch"] == WAIT, 0, actions["value"]["Buy"]["offer"] + 1)


def with_wait(offer_mask: Any) -> Any:
    """Turn a mask of offers into one of tokens, in which Wait is always true."""
    return torch.cat([offer_mask.new_ones(len(offer_mask), 1), offer_mask], dim=1)


def legal_choice(views: Any, logits: Any) -> Any:
    # An unused slot holds zeros, so it is never affordable.
    legal = with_wait(views["offers"]["value"]["affordable"])
    return torch.distributions.Categorical(logits=torch.where(legal, logits, -torch.inf))


def random_policy(views: Any) -> tuple[Any, Any]:
    return legal_choice(views, 0.0), torch.zeros_like(views["cash"])


def new_network() -> Any:
    nn = torch.nn
    layers = {
        "shopper": nn.Linear(len(Fruit) + 1, WIDTH),
        "offer": nn.Linear(len(Fruit) + 1, WIDTH),
        "attention": nn.TransformerEncoderLayer(WIDTH, 2, 2 * WIDTH, dropout=0, batch_first=True),
        "logit": nn.Linear(WIDTH, 1),
        "value": nn.Linear(WIDTH, 1),
    }
    return nn.ModuleDict(layers)


def attention_policy(network: Any, views: Any) -> tuple[Any, Any]:
    """Let the offers attend to each other and to the shopper, whose token stands for Wait."""

    def features(fruit: Any, money: Any) -> Any:
        return torch.cat([fruit, money.float()[..., None]], dim=-1)

    one_hot = partial(torch.nn.functional.one_hot, num_classes=len(Fruit))
    offers, order = views["offers"]["value"], views["order"]
    wanted = one_hot(order["value"]) * order["present"][:, None]
    shopper = network["shopper"](features(wanted, views["cash"]))
    goods = network["offer"](features(one_hot(offers["fruit"]), offers["price"]))
    tokens = network["attention"](
        torch.cat([shopper[:, None], goods], dim=1),
        src_key_padding_mask=~with_wait(views["offers"]["mask"]),
    )
    return legal_choice(views, network["logit"](tokens)[..., 0]), network["value"](tokens)[:, 0, 0]


def play(envs: BaseVectorEnv[Any, Any], policy: Policy, seed: int) -> tuple[list[Any], Any]:
    """Play an episode in each environment. Return the rounds, and the profit from each one on."""
    views, _ = envs.reset(seed=seed)
    rounds, rewards = [], []
    with torch.no_grad():
        for _ in range(ROUNDS):
            choice, values = policy(views)
            tokens = choice.sample()
            rounds.append((views, tokens, choice.log_prob(tokens), values))
            step = envs.step(actions_of(tokens))
            views = step.observations
            rewards.append(step.rewards.float())
    return rounds, torch.stack(rewards).flip(0).cumsum(0).flip(0)


def descend(optimizer: Any, loss: Any) -> None:
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()


def train(updates: int, seed: int) -> Policy:
    """Learn by PPO, with each round of the latest episodes as a minibatch."""
    network = new_network()
    policy = partial(attention_policy, network)
    optimizer = torch.optim.Adam(network.parameters(), LEARNING_RATE)
    with markets(Market, COPIES) as envs:
        for update in range(updates):
            rounds, returns = play(envs, policy, seed + update * COPIES)
            for t in torch.cat([torch.randperm(ROUNDS) for _ in range(EPOCHS)]):
                views, tokens, log_probs, old_values = rounds[t]
                advantages = returns[t] - old_values
                advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
                choice, values = policy(views)
                ratio = (choice.log_prob(tokens) - log_probs).exp()
                clipped = ratio.clamp(1 - CLIP, 1 + CLIP)
                gain = torch.minimum(ratio * advantages, clipped * advantages).mean()
                gain += ENTROPY_BONUS * choice.entropy().mean()
                descend(optimizer, (values - returns[t]).square().mean() / 2 - gain)
    return policy


def clone(teacher: Policy, passes: int, seed: int) -> Policy:
    """Record the teacher, and teach a new network to choose as it did."""
    network = new_network()
    policy = partial(attention_policy, network)
    optimizer = torch.optim.Adam(network.parameters(), LEARNING_RATE)
    with tempfile.TemporaryDirectory() as folder:
        # The recorders are beneath the padding, so the folder holds Views, Buys and Waits.
        with markets(lambda: Recorder(Market(), folder), copies=8) as envs:
            for first in range(0, RECORDED_EPISODES, envs.num_envs):
                play(envs, teacher, seed + first)
        episodes = load(folder)
        for count in range(passes):
            for batch in episodes.batches(256, seed=seed + count, pad=True):
                tensors = torch.utils.data.default_convert(batch)
                choice, _ = policy(tensors.observations)
                descend(optimizer, -choice.log_prob(tokens_of(tensors.actions)).mean())
    return policy


def main(updates: int = 20, passes: int = 15, seed: int = 0) -> None:
    torch.manual_seed(seed)
    torch.set_num_threads(1)  # A network this small gains nothing from more.
    trained = train(updates, seed)
    cloned = clone(trained, passes, seed)
    with markets(Market, COPIES) as envs:
        for name, policy in {"random": random_policy, "trained": trained, "cloned": cloned}.items():
            _, returns = play(envs, policy, seed=1_000_000)  # Episodes that none has seen.
            print(f"{name}: mean profit {returns[0].mean():.2f}")


if __name__ == "__main__":
    main()
