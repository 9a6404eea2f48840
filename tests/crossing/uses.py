"""What users do with an answer. Each use checks its result, or lets mdpkit's refusal through."""

import base64
import io
import json
import pickle
import re
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import astuple, replace
from xml.etree import ElementTree

import numpy as np
import polars as pl
from matplotlib import pyplot
from matplotlib.text import Text

import mdpkit as mk
from mdpkit.cli import main
from tests.crossing.questions import assert_close, check_answer
from tests.crossing.reference import mean

FEW_STEPS = 3


class Refused(mk.ModelError):
    """By an exit status, or by a format that says what it has dropped."""


# Reading


def _assert_shows(case, text):
    """The start value is among its numbers, and a model that only stands in says so."""
    solution = case.solution
    value = solution.values[2] if solution.start_value is None else solution.start_value
    numbers = re.findall(r"-?\d[\d,]*\.?\d*(?:e-?\d+)?|-?inf", text.replace("\N{MINUS SIGN}", "-"))
    shown = np.array([float(number.replace(",", "")) for number in numbers])
    assert np.isclose(shown, value, rtol=1e-3, atol=1e-4).any(), f"{value} is not in\n{text}"
    assert not re.search(r"\b(nan|None)\b|np\.\w+\(", text), text
    assert case.stand_in.removesuffix(" model") in text.lower(), text


def _words(html):
    return re.sub(r"(?s)<style.*?</style>|<[^>]*>", " ", html)


def printed(case, _):
    _assert_shows(case, repr(case.answer))


def notebook(case, _):
    _assert_shows(case, _words(case.solution._repr_html_()))


def q(case, _):
    choosing = ~case.reference.stops(case.keywords)
    for t, step in enumerate(case.steps):
        found = case.solution.q_at(t)
        assert not np.isnan(found).any()
        assert_close(case.solution.values_at(t), step.values)
        if case.keywords.get("average"):
            step = _relative(case)
            choosing &= np.isfinite(found).sum(1) == case.reference.open[0].sum(1)
        assert_close(found[choosing], step.q[choosing])


def _relative(case):
    """The bias and its Q values, from the policy's fundamental matrix."""
    reference, step = case.reference, case.steps[0]
    n, name = reference.n, case.keywords.get("reward")
    chain = reference.chain(step)[:, :n]
    limit = np.linalg.matrix_power((chain + np.eye(n)) / 2, 2**14)
    excess = mean(step.outcomes, reference.paid[name][0]) - step.values[:, None]
    excess[np.isinf(step.values)] = 0
    bias = np.linalg.solve(np.eye(n) - chain + limit, mean(step.chances, excess))
    q = np.where(np.isfinite(step.q), excess + step.outcomes[..., :n] @ bias, step.q)
    return step._replace(values=bias, q=q)


def probabilities(case, _):
    solution, choosing = case.solution, ~case.reference.stops(case.keywords)
    for t, chances in enumerate(np.reshape(solution.probabilities, (-1, *case.steps[0].q.shape))):
        assert_close(chances.sum(1), choosing)
        assert not chances[~case.reference.open[t % len(case.reference.open)]].any()
        for s in np.flatnonzero(choosing):
            action = solution.action(case.mdp.states[s], t)
            assert_close(chances[s, case.mdp.actions.index(action)], chances[s].max())


def _as_played(case):
    """Nature may have several replies that are as good; `worst_model` must hold one."""
    if not case.keywords.get("uncertainty", case.reference.width):
        return case.steps
    mdp, n, outcomes = case.solution.worst_model, case.reference.n, []
    for t, step in enumerate(case.steps):
        outcomes.append(np.zeros_like(step.outcomes))
        for s, a in np.argwhere(step.outcomes.any(-1)):
            for after, p, _, done in mdp.at(t).transitions(mdp.states[s], mdp.actions[a]):
                outcomes[t][s, a, mdp.states.index(after) + n * done] += p
    steps = case.reference.answer(case.keywords, [s.chances for s in case.steps], outcomes=outcomes)
    assert_close(steps[0].values, case.steps[0].values)
    return steps


def occupancy(case, _):
    steps, choosing = _as_played(case), ~case.reference.stops(case.keywords)
    visits = case.reference.visits(case.keywords, steps)[choosing]
    assert_close(case.solution.occupancy()[choosing], visits)
    assert_close(case.solution.occupancy(pairs=True).sum(1)[choosing], visits)


def bias(case, _):
    found = case.solution.bias
    finite = np.isfinite(case.steps[0].values)
    assert_close(found[finite], _relative(case).values[finite])


def total(case, _):
    found = case.solution.total("wear")
    steps = _as_played(case)
    assert_close(found, case.wear(steps))


def loss(case, _):
    found, best, earned = case.solution.loss(), case.best()[0].values, case.steps[0].values
    with np.errstate(invalid="ignore"):
        assert_close(found, np.where(best == earned, 0, abs(best - earned)))


def frame(case, _):
    table = case.answer.to_frame()
    if case.manner == "frontier":
        assert_close(table[case.own_reward], [corner.start_value for corner in case.answer])
        assert_close(table["wear"], [corner.total("wear") for corner in case.answer])
    else:
        _assert_lists_values(case, table)
    assert ("values_of" in table.columns) == bool(case.stand_in)


def _assert_lists_values(case, table):
    if "step" not in table.columns:
        table = table.with_columns(step=0)
    names = ["state"] if "state" in table.columns else ["level", "wind"]
    values = table.unique(["step", *names], maintain_order=True)["value"].to_numpy()
    expected = np.concatenate([step.values for step in case.steps[: table["step"].max() + 1]])
    assert_close(values.astype(float), expected)


def plot(case, _):
    figure = case.answer.plot()
    try:
        drawn = [axes for axes in figure.axes if axes.has_data() or axes.texts]
        assert drawn, "the picture is blank"
        assert all(np.isfinite([axes.get_xlim(), axes.get_ylim()]).all() for axes in drawn)
        titles = " ".join(text.get_text() for text in figure.findobj(Text))
        assert case.stand_in.removesuffix(" model") in titles.lower()
    finally:
        pyplot.close(figure)


def report(case, folder):
    case.solution.report(folder / "page.html")
    page = (folder / "page.html").read_text(encoding="utf-8")
    _assert_shows(case, _words(page))
    pictures = re.findall(r'data:image/svg\+xml;base64,([^"]*)', page)
    assert pictures
    for picture in pictures:
        assert len([*ElementTree.fromstring(base64.b64decode(picture)).iter()]) > 50


# Keeping


def _assert_earns(case, policy):
    question = {k: v for k, v in case.keywords.items() if k not in ("at_most", "method")}
    assert_close(mk.evaluate(case.model, policy, **question).values, case.steps[0].values)


def _policy_file(case, folder):
    case.solution.to_frame().write_csv(folder / "policy.csv")
    return folder / "policy.csv"


def policy_file(case, folder):
    _assert_earns(case, mk.read_policy(_policy_file(case, folder), case.mdp))


def evaluated(case, _):
    assert_close(mk.evaluate(case.model, case.solution).values, case.steps[0].values)


def _values(answer):
    return [c.start_value for c in answer] if isinstance(answer, list) else answer.values


def pickled(case, _):
    """Both the answer, before anything is read from it, and the model."""
    copy = pickle.loads(pickle.dumps(case.ask(case.model)))
    assert repr(copy) == repr(case.answer)
    assert copy.to_frame().equals(case.answer.to_frame())
    solution = copy[len(copy) // 2] if case.manner == "frontier" else copy
    assert_close(solution.occupancy(), case.solution.occupancy())
    assert solution.simulate(steps=5, seed=0).equals(case.solution.simulate(steps=5, seed=0))
    assert_close(_values(case.ask(pickle.loads(pickle.dumps(case.model)))), _values(case.answer))


def saved_as(suffix):
    def use(case, folder):
        mdp, path = case.mdp, folder / f"model.{suffix}"
        dropped, n = mk.save(mdp, path), case.mdp.n_states
        if suffix in ("mdpk", "umb"):
            copy = mk.load(path)
        else:  # a table has only the transitions, and has names as text
            names = [name if type(name) is int else str(name) for name in mdp.states]
            given = {"states": names, "actions": mdp.actions, "labels": mdp.labels}
            copy = mk.load(path, start=mdp.start, **given)
        if suffix != "mdpk":  # the defaults of a question are the user's to give again
            copy = replace(copy, discount=mdp.discount, horizon=mdp.horizon, minimize=mdp.minimize)
        try:
            if case.policy is None or suffix != "umb":
                found = case.ask(copy)
            else:
                found = mk.evaluate(copy, _by_text(case, copy), **case.keywords)
        except mk.ModelError as error:
            raise Refused(f"{error} It dropped {dropped}.") from error
        if case.limited:
            found, expected = (
                [c.start_value for c in ([a] if case.manner == "limits" else [a[0], a[-1]])]
                for a in (found, case.answer)
            )
        else:
            found, expected = found.values[:n], case.solution.values
        if suffix != "mdpk" and not np.allclose(found, expected, rtol=1e-5, atol=1e-5):
            raise Refused(f"The answer differs. It dropped {dropped}.")
        assert_close(found, expected)

    return use


def _by_text(case, copy):
    """The policy, for a model that has numbered the states, and may have added some."""
    policy, texts = {}, [*map(str, case.mdp.actions)]
    for s in copy.states:
        own = copy.actions_in(s)
        if s < case.reference.n and case.policy[s].any():
            policy[s] = {a: case.policy[s, texts.index(str(a))] for a in own}
        elif own:
            policy[s] = own[0]
    return policy


# Running


def _assert_mean(returns, expected):
    """Within five standard errors, or what three more episodes that paid 1 would add."""
    n = len(returns)
    assert abs(np.mean(returns) - expected) <= 5 * np.std(returns) / n**0.5 + 3 / n


def _paid_soon(case, chances, outcomes=None, **question):
    """To each state, within the horizon or a few steps."""
    question = {
        "horizon": case.horizon or FEW_STEPS,
        "discount": 1,
        "uncertainty": False,
    } | question
    repeats = question["horizon"] // len(chances)
    steps = case.reference.answer(
        question, chances * repeats, outcomes=outcomes and outcomes * repeats
    )
    return steps[0].values


def _from_start(case, values, stops):
    return values[~stops].mean() if case.mdp.start is None else mean(case.mdp.start, values)


def simulate(case, _):
    keywords, reference, episodes = case.keywords, case.reference, 2000
    table = case.solution.simulate(episodes=episodes, steps=FEW_STEPS, seed=0)
    costs = reference.minimize if "reach" in keywords else reference.sign(keywords) < 0
    paid = table["cost" if costs else "reward"] * 0.9 ** table["step"].to_numpy()
    asked = {name: keywords[name] for name in keywords.keys() & {"terminal_values", "reward"}}
    _, _, chances, outcomes = zip(*_as_played(case), strict=True)
    expected = _paid_soon(case, chances, outcomes, discount=0.9, **asked)
    returns = np.bincount(table["episode"].to_numpy(), paid.to_numpy(), episodes)
    _assert_mean(returns, _from_start(case, expected, reference.stops(keywords)))


def _assert_score(case, returns, expected):
    """`play` goes on past a target, with the first action, and turns costs into rewards."""
    reference, chances = case.reference, []
    for t, step in enumerate(case.steps):
        first = np.eye(step.q.shape[1])[reference.open[t % len(reference.open)].argmax(1)]
        chances.append(np.where(step.chances.any(1, keepdims=True), step.chances, first))
    earned = _from_start(case, _paid_soon(case, chances), reference.terminal) * reference.sign({})
    assert expected is not None, "an exact model has an expected return"
    assert_close(expected, earned)
    _assert_mean(returns, earned)


def play(case, _):
    few = {"episodes": 40, "max_steps": case.horizon or FEW_STEPS}
    score = mk.play(case.mdp, case.solution, **few)
    _assert_score(case, score.returns, score.expected)
    assert "nan" not in repr(score)
    if case.env:
        _assert_mean(mk.play(case.env(), case.solution, **few).returns, score.expected)


# The command line


def _options(keywords):
    for name, given in keywords.items():
        if name == "at_most":
            given = f"wear={given['wear']}"
        elif name == "uncertainty":
            given = f"{type(given).__name__}={astuple(given)[0]}"
        yield "--" + name.replace("_", "-") + ("" if given is True else f"={given}")


def _run(case, folder, command, *options):
    source = folder / "model.py"
    source.write_text(
        f"from tests.crossing.models import build\nmodel = build{case.built_from}.mdp"
    )
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = main([command, *map(str, [source, *options])])
    if status:
        assert status == 2, err.getvalue()
        raise Refused(" ".join(err.getvalue().split()))
    return out.getvalue()


def _ask(case, folder, *options):
    options = *_options(case.keywords), *options
    if case.manner == "frontier":
        return _run(case, folder, "frontier", case.own_reward, "wear", *options)
    if case.policy is None:
        return _run(case, folder, "solve", *options)
    return _run(case, folder, "evaluate", "--policy", _policy_file(case, folder), *options)


def command_text(case, folder):
    _assert_shows(case, _ask(case, folder, "-o", folder / "answer.csv"))
    table = pl.read_csv(folder / "answer.csv")
    if case.manner == "frontier":
        assert_close(table[case.own_reward], _values(case.answer))
    else:
        _assert_lists_values(case, table)
        _assert_earns(case, mk.read_policy(folder / "answer.csv", case.mdp))


def command_json(case, folder):
    found, solution = json.loads(_ask(case, folder, "--json")), case.solution
    assert found.get("values_of", "") == case.stand_in
    if case.manner == "frontier":
        assert_close([c["totals"][case.own_reward] for c in found["corners"]], _values(case.answer))
        return
    assert found["states"] == [*map(str, case.mdp.states)]
    assert_close([*map(float, found["values"])], solution.values)
    names = np.array([*map(str, case.mdp.actions), None])
    assert found["policy"] == names[solution.policy].tolist()
    assert_close([limit["price"] for limit in found.get("limits", ())], [*solution.prices.values()])


def command_play(case, folder):
    options = "--json", "--episodes=40", f"--max-steps={case.horizon or FEW_STEPS}"
    found = json.loads(_run(case, folder, "play", "--policy", _policy_file(case, folder), *options))
    _assert_score(case, found["returns"], found["expected"])


USES = {
    "answer": check_answer,
    "print": printed,
    "notebook": notebook,
    "q": q,
    "probabilities": probabilities,
    "occupancy": occupancy,
    "bias": bias,
    "total": total,
    "loss": loss,
    "frame": frame,
    "plot": plot,
    "report": report,
    "policy file": policy_file,
    "evaluate": evaluated,
    "pickle": pickled,
    **{suffix: saved_as(suffix) for suffix in ("mdpk", "csv", "xlsx", "parquet", "umb")},
    "simulate": simulate,
    "play": play,
    "command": command_text,
    "command --json": command_json,
    "command play": command_play,
}
