"""From rules to a proven policy, beside solvers written by hand.

`python -m benchmarks.rules [--small] [FAMILY ...]`. Our time includes the build and the proof.
`--small` checks only that the values agree. `--mdpax` compares with one sweep of that library.
"""

import argparse
import multiprocessing
import resource
import sys

import mdpkit as mk
from benchmarks import rule_families
from benchmarks.more_rules import MORE
from benchmarks.rule_families import TOL
from benchmarks.timing import Side, Targets, row, table, take_turns

TUNED = rule_families.FAMILIES
FAMILIES = TUNED | MORE
MEAN, EACH, TREATMENT = 1.5, 0.7, 0.3
MOST_GB = 1.5  # for perishable stock with 1,771,561 states


def from_rules(name: str, size: int) -> tuple[int, float]:
    """The number of states, and the value of the start."""
    rule, keywords, question = FAMILIES[name].problem(size)
    best = mk.solve(mk.from_rules(rule, **keywords), **question)
    return best.policy.shape[-1], best.start_value


def compare(name: str, size: int, targets: Targets) -> float:
    theirs, ours = take_turns(
        Side(lambda: size, FAMILIES[name].by_hand),
        Side(lambda: size, lambda size: from_rules(name, size)),
        seconds=4.0 if size == FAMILIES[name].full else 0.0,
    )
    (n_states, value), ratio = ours.result, theirs.run / ours.run
    gap = abs(value - theirs.result)
    row(name, f"{n_states:,}", theirs.run, ours.run, f"{ratio:.2f}x", f"{gap:.0e}")
    if not gap <= 2 * TOL:
        targets.missed.append(f"{name}: the value is {value}, but {theirs.result} by hand")
    return ratio


def beside_mdpax(targets: Targets) -> None:
    """All our work on perishable stock with 161,051 states, beside one compiled sweep of theirs."""
    from mdpax.problems import DeMoorSingleProductPerishable
    from mdpax.solvers import ValueIteration

    problem = DeMoorSingleProductPerishable(max_useful_life=4, lead_time=2, issue_policy="fifo")
    solver = ValueIteration(problem, gamma=0.99, verbose=0)
    theirs, ours = take_turns(
        Side(lambda: solver, lambda solver: solver._iteration_step()[0].block_until_ready()),
        Side(lambda: 4, lambda life: from_rules("perishable", life)),
    )
    assert len(theirs.result) == ours.result[0]
    print(f"One sweep of mdpax takes {theirs.run:.3g} s, and all our work {ours.run:.3g} s.")
    targets.check("one sweep of mdpax", theirs.run / ours.run, 1.0)


def peak_gb(name: str, size: int) -> float:
    from_rules(name, size)
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=[*FAMILIES], help=", ".join(FAMILIES))
    parser.add_argument("--small", action="store_true")
    parser.add_argument("--mdpax", action="store_true")
    options, targets = parser.parse_args(), Targets()
    if options.mdpax:
        beside_mdpax(targets)
        return targets.status()
    sizes = {n: FAMILIES[n].small if options.small else FAMILIES[n].full for n in options.families}
    if "perishable" in sizes:
        # This comes first, because a child inherits its parent's peak.
        with multiprocessing.get_context("spawn").Pool(1) as fresh:
            peak = fresh.apply(peak_gb, ("perishable", sizes["perishable"]))
        print(f"Perishable stock peaks at {peak:.2f} GB.")
        if peak >= MOST_GB:
            targets.missed.append(f"perishable: {peak:.2f} GB, for a target of {MOST_GB} GB")
    table("Family", "States", "By hand, s", "mdpkit, s", "Ratio", "Difference")
    ratios = {name: compare(name, size, targets) for name, size in sizes.items()}
    if not options.small:
        for name, ratio in ratios.items():
            targets.check(name, ratio, TREATMENT if name == "treatment" else EACH)
        if ratios.keys() >= TUNED.keys():
            targets.mean("rules", [ratios[name] for name in TUNED], MEAN)
    return targets.status()


if __name__ == "__main__":
    sys.exit(main())
