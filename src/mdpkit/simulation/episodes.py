"""The loop that plays episodes."""

import copy
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from mdpkit.errors import setting, warn
from mdpkit.simulation.actors import Choose
from mdpkit.simulation.learning import Learn

# Without a step limit, an episode counts as endless after this many steps: a random walk takes
# 6,500 on average to cross CliffWalking. Once one has, the others get less patience.
PATIENCE, SHORT_PATIENCE = 100_000, 1_000


class Episode(NamedTuple):
    """One that is neither terminated nor truncated was cut off."""

    total: float
    length: int
    terminated: bool
    truncated: bool


def run_episodes(
    env: Any, choose: Choose, learn: Learn | None, seeds: Iterable[int], max_steps: int | None
) -> list[Episode]:
    """One episode for each seed. Without `max_steps`, endless ones are cut off with a warning."""
    episodes: list[Episode] = []
    limit, longest, endless = max_steps or PATIENCE, 0, 0
    for seed in seeds:
        episode = _run(env.step, env.reset(seed=seed)[0], choose, learn, limit)
        episodes.append(episode)
        if episode.terminated or episode.truncated:
            longest = max(longest, episode.length)
        elif max_steps is None:
            endless += 1
        if endless and learn is None:
            limit = min(max(SHORT_PATIENCE, 2 * longest), PATIENCE)
    if endless:
        warn(
            f"{endless:,} of {len(episodes):,} episodes did not end and were cut off, the first "
            f"after {PATIENCE:,} steps, so the mean is not the policy's return. The policy may be "
            "going round in circles; to set a step limit of your own, give "
            f"{setting('max_steps', 1000)} or so."
        )
    return episodes


def kept(observation: Any) -> Any:
    """A copy, because an environment may hand out one array and change it at every step."""
    return observation if isinstance(observation, int) else copy.deepcopy(observation)


def _run(
    env_step: Callable[[Any], Any], seen: Any, choose: Choose, learn: Learn | None, limit: int
) -> Episode:
    total, seen = 0.0, seen if learn is None else kept(seen)
    for step in range(limit):
        action = choose(seen, step)
        next_seen, reward, terminated, truncated, _ = env_step(action)
        total += float(reward)
        if learn is not None:
            next_seen, stopped = kept(next_seen), truncated or step + 1 == limit
            learn(seen, action, reward, next_seen, terminated, not terminated and stopped)
        if terminated or truncated:
            return Episode(total, step + 1, bool(terminated), not terminated)
        seen = next_seen
    return Episode(total, limit, False, False)
