"""mdpkit's default `solve`, proof included, beside the best peer: `python -m benchmarks.solve`."""

import argparse
import math
import multiprocessing
import sys
import time
import timeit
from pathlib import Path

import numpy as np

import mdpkit as mk
from benchmarks import peers, qvbs, startup, untuned
from benchmarks.timing import Side, Targets, peak_bytes, row, table, take_turns
from benchmarks.workloads import HELD_OUT, LARGE, SMALL, Workload, make, model_of
from mdpkit.runtime.compiler import compile_from_now_on

EACH, MEAN, SMALL_EACH, MEMORY = 3.0, 5.0, 1 / 3, 2.0
UNTUNED_EACH, UNTUNED_MEAN = 2.5, 3.5
GROUPS = {"large": LARGE, "others": HELD_OUT, "untuned": (*untuned.FAMILIES,), "small": SMALL}


def compare(name: str, options: argparse.Namespace, targets: Targets) -> float:
    if name in untuned.FAMILIES:
        workload = untuned.FAMILIES[name](options.scale, np.random.default_rng(options.seed))
    else:
        workload = make(name, options.scale, options.seed)
    truth = peers.reference(workload, factorise=name not in ("switches", "rumour", "plant"))[0]
    config = (
        screen(workload, truth) if options.screen else peers.BEST[name.removesuffix("-shuffled")]
    )
    peer, tol = peers.resolve(config)
    # A peer that misses the accuracy on this instance gets the tolerance that it needs.
    while np.abs(peer.solve(peer.prepare(workload), tol) - truth).max() > peers.ACCURACY:
        tol /= 10
        assert tol > 1e-12, f"{config} is wrong on {name}"
    theirs, ours = take_turns(
        Side(lambda: peer.prepare(workload), lambda prepared: peer.solve(prepared, tol)),
        Side(lambda: model_of(workload), mk.solve),
    )
    error = np.abs(ours.result.values - truth).max()
    assert error <= peers.ACCURACY, f"mdpkit is off by {error} on {name}"
    one_pass = min(timeit.repeat(lambda: workload.transitions @ truth, number=1, repeat=10))
    model_bytes, mdp = peak_bytes(lambda: model_of(workload))[0], model_of(workload)
    added = peak_bytes(lambda: mk.solve(mdp))[1] / model_bytes
    ratio, with_build = (
        theirs.run / ours.run,
        (theirs.prepare + theirs.run) / (ours.prepare + ours.run),
    )
    row(
        *(name, f"{workload.transitions.nnz:,}", config.partition("@")[0], theirs.run, ours.run),
        *(
            f"{ratio:.2g}x" if ratio < 1 else f"{ratio:.1f}x",
            ours.prepare + ours.run,
            f"{with_build:.1f}x",
        ),
        *(
            f"{ours.run / one_pass:.{int(ours.run < 10 * one_pass)}f}",
            f"{model_bytes / 1e6:.0f} + {added:.1f}x",
        ),
    )
    targets.check(
        name, ratio, SMALL_EACH if name in SMALL else EACH if name in LARGE else UNTUNED_EACH
    )
    if name not in SMALL:
        targets.check(f"{name}, memory allowed over memory added", MEMORY / added, 1.0)
    return ratio


def screen(workload: Workload, truth: np.ndarray) -> str:
    """The fastest configuration that is right. Each runs in a process that can be stopped."""
    best, limit = "", 10.0
    forking = multiprocessing.get_context("fork")
    for config in sorted(peers.PEERS, key=lambda key: (key != "storm/default", "mpi" not in key)):
        receiver, sender = forking.Pipe(duplex=False)
        child = forking.Process(target=_try, args=(config, workload, truth, sender), daemon=True)
        child.start()
        sender.close()
        try:
            while receiver.recv() == "ready" and receiver.poll(1.5 * limit):
                seconds, tol = receiver.recv()
                if seconds < limit:
                    best, limit = f"{config}@{tol:g}", seconds
        except EOFError:
            pass
        child.kill()
    print(f"fastest: {best}, {limit:.3g} s", file=sys.stderr)
    return best


def _try(config: str, workload: Workload, truth: np.ndarray, sender) -> None:
    peer, tol = peers.resolve(config)
    try:
        peer.solve(peer.prepare(make("garnet", 1e-4)), 1e-3)
        for tighter in tol, tol / 10, tol / 1000:
            prepared = peer.prepare(workload)
            sender.send("ready")
            began = time.perf_counter()
            right = np.abs(peer.solve(prepared, tighter) - truth).max() <= peers.ACCURACY
            sender.send((time.perf_counter() - began if right else math.inf, tighter))
            if right:
                return
    except MemoryError:  # too large for this configuration
        pass


def draw(ratios: dict[str, float], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(6.4, 0.9 + 0.28 * len(ratios)), layout="constrained")
    axes = figure.subplots()
    axes.bar_label(axes.barh(list(ratios), list(ratios.values())), fmt="%.1fx", padding=3)
    axes.axvline(1, color="black", linewidth=1)
    axes.invert_yaxis()
    axes.margins(x=0.1)
    axes.set_xlabel("times as fast as the best peer")
    axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=110)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "names", nargs="*", help=f"families, or any of {[*GROUPS, 'startup', 'qvbs']}"
    )
    parser.add_argument("--scale", type=float, default=1.0)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--screen", action="store_true", help="try every peer configuration")
    parser.add_argument(
        "--qvbs", type=Path, default=Path("../shared/models/qvbs"), metavar="FOLDER"
    )
    parser.add_argument("--chart", type=Path, metavar="FILE.png")
    options, targets, ratios = parser.parse_args(), Targets(), {}
    compile_from_now_on()
    chosen = options.names or [*GROUPS, "startup", "qvbs"]
    single = [name for name in chosen if name not in (*GROUPS, "startup", "qvbs")]
    for names in [GROUPS[name] for name in chosen if name in GROUPS] + [single] * bool(single):
        table(
            "Family",
            "Transitions",
            "Best peer",
            "Peer, s",
            "mdpkit, s",
            "Ratio",
            "With build, s",
            "Ratio",
            "Passes",
            "Model MB + solve",
        )
        ratios |= {name: compare(name, options, targets) for name in names}
        if names is LARGE:
            targets.mean("large families", [ratios[name] for name in names], MEAN)
        if names in (GROUPS["others"], GROUPS["untuned"]):
            targets.mean("other families", [ratios[name] for name in names], UNTUNED_MEAN)
    if "startup" in chosen:
        startup.compare(targets)
        startup.first_solves(targets)
    if "qvbs" in chosen and options.qvbs.is_dir():
        qvbs.compare(options.qvbs, targets)
    elif "qvbs" in chosen:
        print(f"QVBS is skipped: there is no folder {options.qvbs}.")
    if options.chart:
        draw({name: ratio for name, ratio in ratios.items() if name not in SMALL}, options.chart)
    return targets.status()


if __name__ == "__main__":
    sys.exit(main())
