"""Models that carry their own intervals, in every format."""

import pickle

import numpy as np
import polars as pl
import pytest

import mdpkit as mk
from tests.sources.files.samples import DRN, LAB, SREW, TRA, TREW

CSV = """state,action,next_state,low,high,reward,done,reward:wins
s,bet,won,0.2,0.3,4,true,1
s,bet,lost,0.3,0.7,-2,true,0
s,bet,won,0.2,0.3,4,true,1
s,bet,s,0,0.1,0,false,0
s,keep,lost,1,1,0.1,true,0
"""
WORST, BEST = 0.4 * 4 - 0.6 * 2, (0.6 * 4 - 0.3 * 2) / (1 - 0.05)


def loaded(tmp_path, text, name="m.csv", **keywords):
    (tmp_path / name).write_text(text)
    return mk.load(tmp_path / name, **keywords)


def assert_bet(mdp):
    worst = mk.solve(mdp.replace(start="s"), discount=0.5)
    assert worst.value("s") == pytest.approx(WORST, abs=1e-6)
    assert pickle.loads(pickle.dumps(worst)).total("wins") == pytest.approx(0.4)
    assert mk.solve(mdp, discount=0.5, optimistic=True).value("s") == pytest.approx(BEST)
    assert mk.solve(mdp, discount=0.5, reward="wins").value("s") == pytest.approx(0.4, abs=1e-6)


@pytest.mark.parametrize(
    "text",
    [
        CSV,
        CSV.replace(",", ";").replace(".", ","),
        CSV.replace("low,high", "Lower bound,Upper bound"),
        CSV + "s,never,lost,1,1,-inf,true,0\n",
    ],
)
def test_a_table_needs_no_keyword(text, tmp_path):
    assert_bet(loaded(tmp_path, text))


def test_a_frame_may_name_its_columns():
    frame = pl.read_csv(CSV.encode()).rename({"low": "from p", "high": "to p"})
    assert_bet(mk.from_table(frame, columns={"low": "from p", "high": "to p"}))


@pytest.mark.parametrize("suffix", ["mdpk", "csv", "xlsx", "parquet"])
def test_saving_keeps_the_intervals(suffix, tmp_path):
    mk.save(loaded(tmp_path, CSV), tmp_path / f"out.{suffix}")
    assert_bet(mk.load(tmp_path / f"out.{suffix}"))


def test_what_would_drop_the_intervals_is_refused(tmp_path):
    mdp = loaded(tmp_path, CSV)
    with pytest.raises(mk.ModelError, match="would drop this model's intervals"):
        mk.save(mdp, tmp_path / "out.umb")
    with pytest.raises(mk.ModelError, match="cannot be one of a list"):
        mk.solve([mdp, mdp])
    with pytest.raises(mk.ModelError, match="intervals of its own"):
        mk.solve(mdp, uncertainty=mk.L1(0.1))
    with pytest.raises(mk.ModelError, match="cannot change with the step"):
        mk.from_table(pl.read_csv(CSV.encode()).with_columns(period=0))


def test_the_intervals_follow_their_pairs(tmp_path):
    mdp = loaded(tmp_path, CSV.replace("s,bet,won", "s,a,s,1,1,0,false,0\ns,bet,won", 1))
    fewer = mdp.replace(rewards=[[-np.inf, 1, 0]] * 3)
    assert mk.solve(fewer, discount=0.5).value("s") == pytest.approx(1, abs=1e-6)
    assert mk.solve(fewer, discount=0.5, optimistic=True).value("s") == pytest.approx(1 / 0.95)


def test_probabilities_may_stand_beside_their_intervals():
    frame = pl.read_csv(CSV.encode()).with_columns(p=pl.Series([0.2, 0.45, 0.3, 0.05, 1]))
    assert_bet(mdp := mk.from_table(frame))
    assert mk.solve(mdp, horizon=1, uncertainty=False).value("s") == pytest.approx(2 - 0.9)
    for p, words in ([0.1, 0.55, 0.3, 0.05, 1], "is 0.1"), ([0.2, 0.5, 0.3, 0, 1], "of 0 says"):
        with pytest.raises(mk.ModelError, match=f"probability {words}"):
            mk.from_table(frame.with_columns(p=pl.Series(p)))


def test_rounded_ends_may_just_miss_1():
    rows = [
        {"s": 0, "a": 0, "sp": t, "low": 0.1, "high": 0.333333, "r": t, "done": 1} for t in range(3)
    ]
    assert mk.solve(mk.from_table(rows)).values[0] == pytest.approx(1, abs=1e-9)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("0.3,0.7", "0.65,0.7", "line 2: .* no distribution fits .* sum to 1.05"),
        ("0.3,0.7", "0.1,0.2", "no distribution fits .* upper ends to 0.9"),
        ("0.3,0.7", "0.7,0.3", "line 3: .* the interval is 0.7 to 0.3"),
        ("0.3,0.7", "0.3,70", "low <= high <= 1"),
        ("0.3,0.7", ",0.7", "line 3: .* the low is empty"),
        ("low,high", "probability,high", "needs both low and high"),
    ],
)
def test_a_faulty_interval_names_its_place(old, new, words, tmp_path):
    with pytest.raises(mk.ModelError, match=words):
        loaded(tmp_path, CSV.replace(old, new))


def test_states_may_still_be_called_low_and_high(tmp_path):
    text = "state,action,high,low,reward\nhigh,search,0.5,0.5,2\nlow,charge,1,0,0\n"
    assert mk.solve(loaded(tmp_path, text), discount=0.5).value("high") == pytest.approx(3.2)
    text = (
        "state,action,next,low,high,reward\nhigh,go,low,0.5,1,2\nhigh,go,high,0,0.5,2\nlow,,,,,\n"
    )
    assert mk.solve(loaded(tmp_path, text), discount=0.5).value("high") == pytest.approx(2)


WIDE_DRN = DRN.replace("$0 : 3/4", "$0 : [0.7, 4/5]").replace("1/4", "[0.1, 0.25]")
STORMS_DRN = WIDE_DRN.replace("[2, 5]", "[[2, 2], [5, 5]]").replace(
    "@par", "@value_type: double-interval\n@par"
)
WIDE_TRA = TRA.replace("3/4", "[0.7,0.8]").replace("0.25", "[0.1, 0.25]").replace("MDP", "IMDP")
ROWS_TRA = "2 3 4\n0 [0.7,0.8]:0 [0.1,0.25]:1 go\n0 1:0 stay\n1 [1,1]:1 stay\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [("m.drn", WIDE_DRN), ("m.drn", STORMS_DRN), ("m.tra", WIDE_TRA), ("m.tra", ROWS_TRA)],
)
def test_the_model_checkers_files(name, text, tmp_path):
    for suffix, beside in {"lab": LAB, "srew": SREW, "trew": TREW}.items():
        (tmp_path / f"m.{suffix}").write_text(beside)
    mdp, question = loaded(tmp_path, text, name), {"until": "goal", "minimize": True}
    assert mk.solve(mdp, **question).start_value == pytest.approx(3 / 0.2)
    assert mk.solve(mdp, **question, optimistic=True).start_value == pytest.approx(3 / 0.25)


def test_intervals_of_rewards_are_refused(tmp_path):
    with pytest.raises(mk.ModelError, match=r"line 17: .* intervals of rewards"):
        loaded(tmp_path, STORMS_DRN.replace("[2, 2]", "[2, 3]"), "m.drn")


@pytest.mark.parametrize("paid", ["reward", "reward:other"])
def test_repeats_may_not_merge_away_their_intervals(paid):
    def bet(won, lost, low=0.1, high=0.9, loss=-100):
        ends = {"s": "a", "a": "bet", "low": low, "high": high, "done": True}
        rows = [ends | {"sp": won, paid: 100}, ends | {"sp": lost, paid: loss}]
        return mk.solve(mk.from_table(rows)).value("a")

    assert bet("won", "lost") == pytest.approx(-80)
    assert bet("end", "end", 0.5, 0.5) == pytest.approx(0)
    assert bet("end", "end", loss=100) == pytest.approx(100)
    with pytest.raises(mk.ModelError, match=r"rows\[0\].* different next states"):
        bet("end", "end")


@pytest.mark.parametrize(
    "ends",
    [
        "min,max",
        "lb,ub",
        "prob_lower,prob_upper",
        "ci_low,ci_high",
        "Lower 95% CI,Upper 95% CI",
        "Probability (low),Probability (high)",
        "p_min,p_max",
        "lower_p,upper_p",
    ],
)
def test_the_usual_headers_of_ends_and_none_on_a_sure_row(tmp_path, ends):
    rows = "a,x,b,0.5,0.3,0.7,10\na,x,c,0.5,0.3,0.7,0\nb,y,c,1,,,-3\n"
    (path := tmp_path / "m.csv").write_text(f"state,action,to,probability,{ends},reward\n{rows}")
    assert mk.solve(mk.load(path)).value("a") == pytest.approx(0.3 * 7)
    path.write_text(path.read_text().replace("0.3,0.7,0", ",,0"))
    with pytest.raises(mk.ModelError, match=r"line 3: .* is empty"):
        mk.load(path)


def test_rescaling_the_probabilities_leaves_the_intervals_alone(tmp_path):
    text = "state,action,to,probability,low,high,reward\ns,a,x,.333333,.3,.333333,-1000\n"
    mdp = loaded(tmp_path, text + "s,a,y,.333333,.2,.5,0\ns,a,z,.333333,.2,.5,0\n")
    for suffix in "mdpk", "csv":
        mk.save(mdp, path := tmp_path / f"out.{suffix}")
        assert mk.solve(mk.load(path)).value("s") == pytest.approx(-333.333, abs=1e-6)


@pytest.mark.parametrize(
    ("rows", "rescale"),
    [
        ("s,a,x,1e-9,1e-11,1e-10,0\ns,a,y,.999999999,.9,1,0\n", False),
        ("s,a,x,.2,.1,.3,0\ns,a,y,.2,.1,.9,0\n", True),
    ],
)
def test_a_probability_outside_its_interval_is_refused(tmp_path, rows, rescale):
    with pytest.raises(mk.ModelError, match="but the probability is"):
        loaded(tmp_path, "state,action,to,probability,low,high,reward\n" + rows, rescale=rescale)


@pytest.mark.parametrize(
    ("hits", "steps", "reward", "worst"),  # from binomial sums at 50 digits
    [(999, 10**7, -1e4, -1.0722127419059783), (1000, 10**9, 1e6, 0.9304657211144951)],
)
def test_confidence_is_exact_where_the_inverse_beta_function_is_not(hits, steps, reward, worst):
    log = {"s": "ss", "a": "aa", "r": [reward, 0], "sp": "xy", "count": [hits, steps - hits]}
    best = mk.solve(mk.from_samples(log, unseen=0, discount=0.9), uncertainty=mk.Confidence(0.95))
    assert abs(best.value("s") - worst) <= best.error_bound
