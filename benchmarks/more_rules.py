"""More models as rules beside solvers written by hand."""

import numba
import numpy as np
from scipy import sparse, stats

import mdpkit as mk
from benchmarks.rule_families import Array, Family, Outcome, Problem, iterate

PRICES = np.linspace(20, 80, 25)
PRICE_MOVES = stats.norm(50 + 0.8 * (PRICES[:, None] - 50), 6).pdf(PRICES)
PRICE_MOVES /= PRICE_MOVES.sum(axis=1, keepdims=True)
RELEASES, INFLOWS = np.linspace(0, 15, 41), np.linspace(0, 12, 9)
INFLOW_CHANCES = stats.binom(8, 0.4).pmf(range(9))


def _power(level: Array, release: Array) -> Array:
    return release * (0.6 + 0.004 * level) - 0.01 * release**2


def reservoir(points: int) -> Problem:
    """A dam on a continuous scale, with random inflows, which sells at a Markov price."""

    def week(level: Array, price: Array, release: Array, inflow: Array) -> Outcome:
        return {"level": 0.99 * level - release + inflow, "reward": price * _power(level, release)}

    keywords = {
        "state": {
            "level": mk.grid(np.linspace(0, 100, points)),
            "price": mk.markov(PRICES, PRICE_MOVES),
        },
        "action": {"release": RELEASES},
        "noise": {"inflow": dict(zip(INFLOWS, INFLOW_CHANCES, strict=True))},
        "allowed": lambda level, release: release <= 0.99 * level,
    }
    return Problem(week, keywords | {"start": (0, PRICES[0])}, {"discount": 0.98})


def reservoir_by_hand(points: int) -> float:
    level = np.linspace(0, 100, points)[:, None]
    after = (0.99 * level - RELEASES).reshape(-1, 1) + INFLOWS
    place = after.clip(0, 100) * (points - 1) / 100
    below = np.minimum(place.astype(int), points - 2)
    shares = np.hstack([1 - place + below, place - below]) * np.tile(INFLOW_CHANCES, 2)
    entries = np.arange(len(after)).repeat(shares.shape[1]), np.hstack([below, below + 1]).ravel()
    kernel = sparse.csr_array((0.98 * shares.ravel(), entries), (len(after), points))
    power = np.where(0.99 * level >= RELEASES, _power(level, RELEASES), -np.inf)
    reward = power.reshape(-1, 1) * PRICES

    def backup(values: Array) -> Array:
        q = kernel @ (values @ PRICE_MOVES.T)
        return np.add(q, reward, out=q).reshape(points, -1, len(PRICES)).max(axis=1)

    return iterate(backup, np.zeros((points, len(PRICES))), 0.98)


DEMANDS, PALLET, PALLETS, TRUCK = (2, 3, 4), 4, range(5), 40


def replenishment(levels: int) -> Problem:
    """Three products with independent demands, whose pallets share the cost of one truck."""
    goods = range(len(DEMANDS))

    def week(**now: Array) -> Outcome:
        after = {"cost": [TRUCK * (sum(now[f"pallets{i}"] for i in goods) > 0)]}
        for i in goods:
            net = now[f"stock{i}"] + PALLET * now[f"pallets{i}"] - now[f"demand{i}"]
            after[f"stock{i}"] = np.maximum(net, 0)
            after["cost"].append(np.maximum(net, -9 * net))
        return after

    def fits(**now: Array) -> Array:
        a, b, c = (now[f"stock{i}"] + PALLET * now[f"pallets{i}"] < levels for i in goods)
        return a & b & c

    keywords = {
        "state": {f"stock{i}": range(levels) for i in goods},
        "action": {f"pallets{i}": PALLETS for i in goods},
        "noise": {f"demand{i}": stats.poisson(mean) for i, mean in enumerate(DEMANDS)},
        "allowed": fits,
    }
    return Problem(week, keywords | {"start": (0, 0, 0)}, {"discount": 0.99})


def replenishment_by_hand(levels: int) -> float:
    stock, kernels, costs = np.arange(levels), [], []
    for mean in DEMANDS:
        kernels.append(stats.poisson(mean).pmf(stock[:, None] - stock))
        kernels[-1][:, 0] = stats.poisson(mean).sf(stock - 1)
        costs.append(10 * kernels[-1] @ stock + 9 * (mean - stock))
    cost = sum(np.ix_(*costs))

    def backup(values: Array) -> Array:
        for kernel in kernels:  # each product also moves the first axis to the end
            values = values.reshape(levels, -1).T @ kernel.T
        stocked = best = cost + 0.99 * values.reshape(cost.shape)
        for axis in range(len(DEMANDS)):  # the best order separates by product
            before, best = np.moveaxis(best, axis, 0), best.copy()
            now = np.moveaxis(best, axis, 0)
            for more in range(PALLET, min(PALLET * len(PALLETS), levels), PALLET):
                np.minimum(now[:-more], before[more:], out=now[:-more])
        return np.minimum(stocked, TRUCK + best)

    return iterate(backup, np.zeros(cost.shape), 0.99)


FARES, DAYS = np.linspace(60, 400, 12), 300


def _buys(t: int | Array, fare: Array, legs: int | Array) -> Array:
    """Late customers will pay more, as will those who fly both legs."""
    return np.exp(-fare / (legs * (90 + 0.4 * t)))


def airline(seats: int) -> Problem:
    """Two legs, and a fare for each period. A customer wants the first, the second or both."""

    def period(first: Array, second: Array, fare: Array, sale: Array) -> Outcome:
        sold = (sale > 0) & (first >= sale % 2) & (second >= sale // 2)
        left = {"first": first - sold * (sale % 2), "second": second - sold * (sale // 2)}
        return left | {"reward": fare * sold}

    def demand(sale: Array, t: int | Array, fare: Array) -> Array:
        one, both = 0.3 * _buys(t, fare, 1), 0.3 * _buys(t, fare, 2)
        return np.where(sale == 0, 1 - 2 * one - both, np.where(sale == 3, both, one))

    keywords = {
        "state": {"first": range(seats + 1), "second": range(seats + 1)},
        "action": {"fare": FARES},
        "noise": {"sale": (range(4), demand)},
    }
    return Problem(period, keywords | {"horizon": DAYS, "start": (seats, seats)}, {})


def airline_by_hand(seats: int) -> float:
    values, fares = np.zeros((seats + 1, seats + 1)), FARES[:, None, None]
    policy = np.empty((DAYS, *values.shape), np.int8)
    for t in reversed(range(DAYS)):
        one, both = (0.3 * _buys(t, fares, legs) for legs in (1, 2))
        gains = np.zeros((len(FARES), *values.shape))
        gains[:, 1:] += one * (fares + values[:-1] - values[1:])
        gains[:, :, 1:] += one * (fares + values[:, :-1] - values[:, 1:])
        gains[:, 1:, 1:] += both * (fares + values[:-1, :-1] - values[1:, 1:])
        values, policy[t] = values + gains.max(axis=0), gains.argmax(axis=0)
    return float(values[-1, -1])


EFFORTS, SHOCKS = np.linspace(0, 0.55, 12), np.exp(np.linspace(-0.2, 0.2, 5))
SHOCK_CHANCES = stats.binom(4, 0.5).pmf(range(5))


def _season(prey: Array, predators: Array, effort: Array) -> tuple[Array, Array, Array]:
    """The two stocks before the weather has its say, and the profit."""
    grown = prey * np.exp(0.8 * (1 - prey) - 0.4 * predators)
    fed = predators * np.exp(0.6 * prey - 0.1 - 0.5 * predators) + 0.02
    profit = effort * (grown + 1.5 * fed) - 0.4 * effort**2
    return (1 - effort) * grown, (1 - 0.5 * effort) * fed, profit


def fishery(points: int) -> Problem:
    """Prey and predators on continuous scales, caught in one net."""

    def year(prey: Array, predators: Array, effort: Array, warm: Array, wet: Array) -> Outcome:
        prey, predators, profit = _season(prey, predators, effort)
        return {"prey": prey * warm, "predators": predators * wet, "reward": profit}

    stock, shock = mk.grid(np.linspace(0.01, 1.5, points)), (SHOCKS, SHOCK_CHANCES)
    keywords = {
        "state": {"prey": stock, "predators": stock},
        "action": {"effort": EFFORTS},
        "noise": {"warm": shock, "wet": shock},
    }
    return Problem(year, keywords | {"start": (0.01, 0.01)}, {"discount": 0.95})


@numba.njit(parallel=True, fastmath=True)
def _best_efforts(values: Array, prey: Array, predators: Array, profit: Array) -> Array:
    """`prey` and `predators` are the next stocks, by state and effort."""
    n, best = len(values), np.full(len(profit), -np.inf)
    scale = (n - 1) / 1.49
    for state in numba.prange(len(profit)):
        columns, rights = np.empty(len(SHOCKS), np.int64), np.empty(len(SHOCKS))
        for effort in range(profit.shape[1]):
            for j, wet in enumerate(SHOCKS):
                y = min(max((predators[state, effort] * wet - 0.01) * scale, 0), n - 1)
                columns[j] = min(int(y), n - 2)
                rights[j] = y - columns[j]
            mean = 0.0
            for i, warm in enumerate(SHOCKS):
                x = min(max((prey[state, effort] * warm - 0.01) * scale, 0), n - 1)
                row = min(int(x), n - 2)
                below, above = values[row], values[row + 1]
                for j, k in enumerate(columns):
                    low = below[k] + rights[j] * (below[k + 1] - below[k])
                    high = above[k] + rights[j] * (above[k + 1] - above[k])
                    mean += SHOCK_CHANCES[i] * SHOCK_CHANCES[j] * (low + (x - row) * (high - low))
            best[state] = max(best[state], profit[state, effort] + 0.95 * mean)
    return best.reshape(n, n)


def fishery_by_hand(points: int) -> float:
    stock = np.linspace(0.01, 1.5, points)
    tables = [x.reshape(points**2, -1) for x in _season(*np.ix_(stock, stock, EFFORTS))]
    return iterate(lambda values: _best_efforts(values, *tables), np.zeros((points, points)), 0.95)


MORE = {
    "reservoir": Family(reservoir, reservoir_by_hand, full=2000, small=20),
    "replenishment": Family(replenishment, replenishment_by_hand, full=36, small=8),
    "airline": Family(airline, airline_by_hand, full=50, small=4),
    "fishery": Family(fishery, fishery_by_hand, full=150, small=10),
}
