"""What a model remembers of its origin, for display and play. The solvers never read it."""

from dataclasses import dataclass
from typing import Any, NamedTuple, NoReturn, Protocol

from mdpkit.errors import ModelError


class Axis(NamedTuple):
    """One dimension of a grid over continuous states."""

    name: str
    points: tuple[float, ...]  # evenly spaced, rising
    periodic: bool = False  # an angle: the first point follows the last


class Controller(Protocol):
    """Connects a model to an environment whose observations are not the model's states."""

    def act(self, solution: Any, observation: Any, step: int = 0) -> Any:
        """The action to hand to `env.step` for a raw observation."""


class Unlinked:
    """Takes the place of a controller that a file could not hold, so that nothing is guessed."""

    observations = None

    def act(self, *_: Any, **__: Any) -> NoReturn:
        raise ModelError(
            "This model's states are not the environment's observations, and its file does not "
            "hold the link between them. Give a state's name; to play, make the model again."
        )


class Sampler(Protocol):
    """Draws steps from the rules that made a model, so that each has its own realised reward."""

    def step(self, states: Any, actions: Any, rng: Any, t: int = 0) -> tuple[Any, Any, Any]:
        """For arrays of positions: the next states (-1 for none), the rewards, and `done`."""

    def paying(self, name: str) -> "Sampler | None":
        """The same steps, with this named reward, if the rules give it."""


@dataclass(frozen=True)
class Metadata:
    """Where a model came from, and how to show it."""

    name: str = ""  # a Gymnasium id, an example's name or a file's name
    grid: tuple[str, ...] = ()  # a map, one character a cell; the states are its cells, row by row
    moves: tuple[tuple[int, int], ...] = ()  # on a grid, each action's (down, right) step
    action_words: tuple[str, ...] = ()  # what numbered actions mean, such as "left"
    step_limit: int | None = None  # the environment cuts episodes off after this many steps
    threshold: float | None = None  # the mean return at which the environment counts as solved
    notes: tuple[str, ...] = ()  # things that a reader of any answer should be told
    axes: tuple[Axis, ...] = ()  # from `discretize`: the states are the grid's points, in C order
    gridded: bool = False  # some variable of its rules is continuous, and lies on a grid
    fitted: bool = False  # the probabilities are frequencies: of sampled steps, or in a log
    # From an environment: the first value and the count of each part of an observation, if finite.
    observed: tuple[tuple[int, int], ...] | None = None
    renamed: bool = False  # the states have the user's names, in place of the observations
    controller: Controller | None = None
    sampler: Sampler | None = None

    def __post_init__(self) -> None:
        if self.renamed and self.controller is None:
            object.__setattr__(self, "controller", Unlinked())

    @property
    def approximate(self) -> bool:
        """Whether values and bounds are only the model's, and say nothing sure of its source."""
        return bool(self.stand_in)

    @property
    def title(self) -> str:
        """The name, which says so if the model only stands in for its source."""
        said = self.fitted and self.name.startswith("Fitted")
        return self.name if said else ", ".join(filter(None, (self.name, self.stand_in)))

    @property
    def stand_in(self) -> str:
        """What to call a model that only approximates its source; else ""."""
        return "grid model" if self.axes or self.gridded else "fitted model" if self.fitted else ""


NO_METADATA = Metadata()
