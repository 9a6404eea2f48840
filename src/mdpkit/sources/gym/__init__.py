"""Models of Gymnasium environments."""

from mdpkit.sources.gym.approximate import discretize
from mdpkit.sources.gym.describe import EnvDescription, describe_env
from mdpkit.sources.gym.exploring import explore
from mdpkit.sources.gym.finite import from_gym

__all__ = ["EnvDescription", "describe_env", "discretize", "explore", "from_gym"]
