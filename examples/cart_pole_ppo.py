"""PPO in torch on the batched cart-poles: it normalises, saves checkpoints and makes a video.

pip install torch ".[arrays,video]"
python examples/cart_pole_ppo.py runs/carts    # Stop it, and the same command resumes.
"""

import argparse
import importlib
import statistics
from pathlib import Path
from typing import Any

import imageio.v3 as imageio
from cart_pole import CartPoles

from fehu_py.vector import BaseVectorEnv
from fehu_py.vector.wrappers import NormalizeObservation, NormalizeReward, RecordEpisodeStatistics

# fehu_py is type-checked without torch installed. In your own program, write `import torch`.
torch: Any = importlib.import_module("torch")

COPIES, HORIZON, EPOCHS, MINIBATCHES = 128, 32, 4, 4
GAMMA, LAMBDA, CLIP, LEARNING_RATE = 0.99, 0.95, 0.2, 2e-3


def network(outputs: int) -> Any:
    nn = torch.nn
    return nn.Sequential(
        nn.Linear(4, 64), nn.Tanh(), nn.Linear(64, 64), nn.Tanh(), nn.Linear(64, outputs)
    )


def policy(agent: Any, observations: Any) -> Any:
    return torch.distributions.Categorical(logits=agent["actor"](observations))


def value(agent: Any, observations: Any) -> Any:
    return agent["critic"](observations).squeeze(-1)


def play(envs: BaseVectorEnv[Any, int], agent: Any, observations: Any) -> tuple[list[Any], Any]:
    """Return a rollout of HORIZON steps with its advantages, and the next observations."""
    steps = []
    for _ in range(HORIZON):
        choice, values = policy(agent, observations), value(agent, observations)
        actions = choice.sample()
        step = envs.step(actions)
        # Where an episode has ended, `step.observations` shows the next one already. A truncated
        # episode would have gone on from its final observation, and a terminated one is worth 0.
        next_values = value(agent, step.final_observations) * ~step.terminated
        surprise = step.rewards.float() + GAMMA * next_values - values
        goes_on = ~(step.terminated | step.truncated)
        steps.append((observations, actions, choice.log_prob(actions), values, surprise, goes_on))
        observations = step.observations
    seen, actions, log_probs, values, advantages, goes_on = map(
        torch.stack, zip(*steps, strict=True)
    )
    for t in reversed(range(HORIZON - 1)):
        advantages[t] += GAMMA * LAMBDA * goes_on[t] * advantages[t + 1]
    rollout = seen, actions, log_probs, advantages, values + advantages
    return [column.flatten(0, 1) for column in rollout], observations


def learn(agent: Any, optimizer: Any, rollout: list[Any]) -> None:
    for _ in range(EPOCHS):
        for rows in torch.randperm(COPIES * HORIZON).chunk(MINIBATCHES):
            seen, actions, log_probs, advantages, targets = (column[rows] for column in rollout)
            advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
            ratio = (policy(agent, seen).log_prob(actions) - log_probs).exp()
            gain = torch.minimum(ratio * advantages, ratio.clamp(1 - CLIP, 1 + CLIP) * advantages)
            loss = (value(agent, seen) - targets).square().mean() / 2 - gain.mean()
            optimizer.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(agent.parameters(), 0.5)
            optimizer.step()


def film(agent: Any, normalizer_state: dict[str, Any], path: Path) -> int:
    """Play one episode as well as the agent can, write it as a video, and return its length."""
    with NormalizeObservation(CartPoles(1, xp=torch, autoreset="disabled")) as envs:
        envs.load_state_dict(normalizer_state)
        envs.frozen = True
        observations, _ = envs.reset(seed=0)
        frames, has_ended = envs.render(), False
        while not has_ended:
            step = envs.step(agent["actor"](observations).argmax(-1))
            observations, has_ended = step.observations, step.terminated | step.truncated
            frames += envs.render()
        imageio.imwrite(path, frames, fps=envs.metadata["render_fps"])
    return len(frames) - 1


def main(folder: Path, updates: int) -> None:
    torch.manual_seed(0)
    torch.set_num_threads(1)  # Networks this small gain nothing from more.
    episodes = RecordEpisodeStatistics(CartPoles(COPIES, xp=torch))
    normalizer = NormalizeObservation(episodes)
    envs = NormalizeReward(normalizer, gamma=GAMMA)
    agent = torch.nn.ModuleDict({"actor": network(2), "critic": network(1)})
    optimizer = torch.optim.Adam(agent.parameters(), LEARNING_RATE)
    # A network is of no use without the statistics that its inputs were scaled by.
    parts = {"agent": agent, "optimizer": optimizer, "observations": normalizer, "rewards": envs}

    folder.mkdir(parents=True, exist_ok=True)
    checkpoint, done = folder / "checkpoint.pt", 0
    if checkpoint.exists():
        saved = torch.load(checkpoint)
        for name, part in parts.items():
            part.load_state_dict(saved[name])
        done = saved["updates"]
        torch.set_rng_state(saved["rng"])
        print(f"resuming after update {done}")

    with envs:
        observations, _ = envs.reset(seed=done)
        for update in range(done + 1, updates + 1):
            with torch.no_grad():
                rollout, observations = play(envs, agent, observations)
            learn(agent, optimizer, rollout)
            saved = {name: part.state_dict() for name, part in parts.items()}
            # Renaming is atomic, so a run that is stopped leaves a whole checkpoint.
            torch.save(saved | {"updates": update, "rng": torch.get_rng_state()}, folder / "new.pt")
            (folder / "new.pt").replace(checkpoint)
            if update % 5 == 0 and episodes.return_queue:
                print(f"update {update}: mean return {statistics.mean(episodes.return_queue):.0f}")

    length = film(agent, normalizer.state_dict(), folder / "cart_pole.mp4")
    print(f"the pole stayed up for {length} steps: see {folder / 'cart_pole.mp4'}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Train, or go on training, and film the result.")
    parser.add_argument("folder", type=Path, help="where the checkpoint and the video go")
    parser.add_argument("--updates", type=int, default=40, help="how many in all")
    arguments = parser.parse_args()
    main(arguments.folder, arguments.updates)
