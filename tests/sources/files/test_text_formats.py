import gzip
import lzma
import tarfile

import pytest

import mdpkit as mk
from tests.sources.files.samples import COURSE, DRN, LAB, PEXP, ROWS, SREW, STORM, TEXTS, TRA, TREW
from tests.sources.helpers import listed, load_text, outcomes

PREAMBLE = "discount: 0.5\nstates: start T\nactions: a\n"


def test_drn(tmp_path):
    mdp = load_text(tmp_path, "m.drn", DRN)
    assert outcomes(mdp) == listed(ROWS)
    assert mdp.named_rewards["time"].tolist() == [5, 6, 0]
    assert mdp.labels["((l = 4) & (ip = 1))"].tolist() == [False, True]
    assert mdp.start.tolist() == [1, 0]
    unnamed = load_text(tmp_path, "m.drn", DRN.replace("pay time", " time "))
    assert list(unnamed.named_rewards) == ["1", "time"]


@pytest.mark.parametrize("state", ["state 0 {3} [2] init", "state 0 [2] {3} init"])
def test_drn_pomdp(tmp_path, state):
    text = f"@type: POMDP\n@reward_models\n \n@nr_states\n1\n@model\n{state}\naction 0\n0 : 1"
    mdp = load_text(tmp_path, "m.drn", text)
    assert (mdp.rewards[0], list(mdp.labels)) == (2, ["init"])
    assert "POMDP" in mdp.about.notes[0]


def test_drn_chain_and_repeated_labels(tmp_path):
    head = "@type: {}\n@nr_states\n1\n@model\nstate 0\n"
    assert load_text(tmp_path, "m.drn", head.format("DTMC") + "0 : 1").actions_in(0) == [0]
    rows = "".join(f"action {name}\n0 : 1\n" for name in ("a", "__NOLABEL__", "a", "b"))
    mdp = load_text(tmp_path, "m.drn", head.format("MDP") + rows)
    assert sorted(mdp.actions_in(0)) == ["1", "a#0", "a#2", "b"]


@pytest.mark.parametrize(
    "files",
    [
        {"m.pexp": PEXP},
        {"m.pexp.xz": lzma.compress(PEXP.encode())},
        {
            "m.tra": TRA,
            "m.lab": LAB,
            "m1.srew": SREW,
            "m1.trew": TREW,
            "m2.tra": "",
            "m2.srew": "?",
        },
        {"m.tra.gz": gzip.compress(TRA.encode()), "m.lab.gz": gzip.compress(LAB.encode())}
        | {"m.srew": "2 1\n0 1", "m.trew": "2 3 2\n0 0 1 2\n0 0 0 2"},
        {"m.tra": "2 3 4\n0 0.75:0 0.25:1 go\n0 1:0 stay\n1 1:1 stay", "m.lab": LAB}
        | {"m.srew": SREW, "m.trew": TREW},
    ],
)
def test_prism(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    mdp = mk.load(tmp_path / next(iter(files)))
    assert outcomes(mdp) == listed(ROWS)
    assert (mdp.start.tolist(), mdp.labels["goal"].tolist()) == ([1, 0], [False, True])
    assert not mdp.labels["deadlock"].any()


def test_prism_chain_pomdp_and_deadlock(tmp_path):
    chain = load_text(tmp_path, "m.tra", "2 2\n0 0 0.5\n0 1 0.5\n")
    assert (chain.actions_in(0), chain.actions_in(1)) == ([0], [])
    pomdp = load_text(tmp_path, "m.tra", "2 2 2 1\n- - 1 - 0\n0 0 1 1 0 east\n1 0 1 1 0\n")
    assert (pomdp.start.tolist(), pomdp.actions_in(0)) == ([0, 1], ["east"])


def test_storm_explicit(tmp_path):
    (tmp_path / "m.lab").write_text("#DECLARATION\ninit goal\n#END\n0 init\n1 goal\n")
    (tmp_path / "m.pay.state.rew").write_text("0 1\n")
    (tmp_path / "m.pay.trans.rew").write_text("0 0 0 2\n0 0 1 2\n")
    mdp = load_text(tmp_path, "m.tra", STORM)
    assert mdp.named_rewards["pay"].tolist() == [3, 1, 0]
    assert mdp.labels["goal"].tolist() == [False, True]


def test_course(tmp_path):
    mdp = load_text(tmp_path, "m.txt", COURSE.replace("mdptype ", "") + "transition 1 0 1 9 1")
    assert mk.solve(mdp).values == pytest.approx([10, 0])
    assert load_text(tmp_path, "m.txt", COURSE.replace("end 1", "end -1")).labels == {}


def test_a_pomdp_averages_rewards_over_observations(tmp_path):
    mdp = load_text(tmp_path, "m.pomdp", TEXTS["m.pomdp"])
    assert outcomes(mdp) == listed([*ROWS, (1, "go", 1, 1, 0)])
    assert "underlying MDP" in mdp.about.notes[0]


@pytest.mark.parametrize(
    ("text", "matrix", "rewards", "start"),
    [
        ("T:a\n0 1 1 0\nR:a\n1 2 3 4", [[0, 1], [1, 0]], [2, 3], [0.5, 0.5]),
        ("start: T\nT: * : * reset\nR: a : start 5 6", [[0, 1], [0, 1]], [6, 0], [0, 1]),
        ("start exclude: T\nT: a uniform\nT: a : T\n0 1", [[0.5, 0.5], [0, 1]], [0, 0], [1, 0]),
        (
            "start include: 1\nT:a:*:* 1 # all\nT:a:*:0 0\nR:*:*:* 2\nR:0:T:T 7",
            [[0, 1]] * 2,
            [2, 7],
            [0, 1],
        ),
        (
            "start: 0.25 0.75\nT:a:0:1 1\nT:a identity\nR:a:0:0 9\nR:*:*:*:* 1",
            [[1, 0], [0, 1]],
            [1, 1],
            [0.25, 0.75],
        ),
        ("start: uniform\nT: a : *\n0.99999 0", [[1, 0], [1, 0]], [0, 0], [0.5, 0.5]),
    ],
)
def test_cassandra_grammar(tmp_path, text, matrix, rewards, start):
    mdp = load_text(tmp_path, "m.mdp", "values: cost\n" + PREAMBLE + text)
    assert mdp.rows.matrix().toarray().tolist() == matrix
    assert (mdp.rewards.tolist(), mdp.start.tolist(), mdp.minimize) == (rewards, start, True)


@pytest.mark.parametrize("name", TEXTS)
def test_contents_show_the_format_in_any_encoding(tmp_path, name):
    expected = outcomes(load_text(tmp_path, name, TEXTS[name]))
    saved = TEXTS[name].replace("\n", "\r\n")
    assert outcomes(load_text(tmp_path, "model.dat", saved)) == expected
    assert outcomes(load_text(tmp_path, name, saved.encode("utf-16"))) == expected


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("m.drn", DRN.replace("MDP", "CTMC"), "continuous-time"),
        ("m.drn", DRN.replace("@parameters\n", "@parameters\np q"), "parametric"),
        ("m.drn", DRN.replace("1/4", "[0.3, 0.2]"), "line 18: .* interval is 0.3 to 0.2"),
        ("m.drn", DRN[: DRN.index("state 1")], "cut short"),
        ("m.drn", DRN.replace("\n2\n", "\n99999999999999\n"), "memory"),
        ("m.drn", DRN.replace("1/4", "1/5"), "line 16: state 0, action 'go'.*0.95"),
        ("m.drn", DRN.replace("1 : 1\n", "2 : 1\n"), "line 23: the next state is '2'"),
        ("m.tra", TRA[: TRA.rindex("1 0 1")], "cut short"),
        ("m.tra", STORM[: STORM.rindex("1 0 1")], "cut short"),
        ("m.tra", TRA.replace("(MDP)", "(SMG)"), "game"),
        ("m.tra", TRA.replace("3/4", "[0.6,0.7]"), "no distribution fits"),
        ("m.tra", "2 2\n0 1 200\n1 0 0.5\n", "continuous-time"),
        ("m.tra", "ma\n0 0 1 1\n", "continuous-time"),
        ("m.tra", "99999999999999 1 1\n", "memory"),
        ("m.pexp", PEXP.replace("0 0 1 2", "0 1 1 2"), "no such transition"),
        ("m.pexp", PEXP.replace("1: 2", "1: 3"), "'3' is not declared"),
        ("m.txt", COURSE[: COURSE.index("mdptype")], "no `discount` line"),
        ("m.txt", COURSE.replace("0 1 0 1", "0 2 0 1"), "line 7: the action is '2'"),
        ("m.mdp", PREAMBLE + "T: a\n1 0 1", "line 4: found 3 numbers; expected 4"),
        ("m.mdp", PREAMBLE + "T: b identity", "line 4: There is no action 'b'"),
        ("m.mdp", PREAMBLE + "T: a : start : T 1", "state 'T', action 'a'.*missing"),
        ("m.mdp", "states: 3000000\nactions: 1\nT: * uniform", "memory"),
        ("m.lab", LAB, r"\.tra file"),
        ("m.prism", "mdp", "modelling language"),
    ],
)
def test_bad_files(tmp_path, name, text, words):
    with pytest.raises(mk.ModelError, match=f"{name}.*{words}"):
        load_text(tmp_path, name, text)


@pytest.mark.parametrize("padding", [0, 10_000], ids=["one by one", "in bulk"])
def test_cassandra_lines_keep_their_order_and_their_line_numbers(tmp_path, padding):
    lines = ["discount: 0.9", "states: a b", "actions: go", "T: * identity"]
    lines += ["T: go : * : a 0.5", "T: go : * : b 0.5", "T: go : b : a 0", "T: 0 : 1 : 1 1"]
    lines += ["R: go : * : * 2", "R: go : a : b -4", "R: go : b : b : * 7", "R: go : b : b : * 3"]
    lines += ["R: go : a : a 5", "R: go : a", "2 6", "R:go:a:b:-4", "\tR: go : a : a\t2e0 # again"]
    text = "\n".join([*lines, "R: go : b : a 9"]) + "\n" * padding
    expected = [("a", "go", "a", 0.5, 2), ("a", "go", "b", 0.5, -4), ("b", "go", "b", 1, 3)]
    assert outcomes(load_text(tmp_path, "m.mdp", text)) == listed(expected)
    for old, new, words in [
        ("b : a 0", "c : a 0", "line 7: There is no state 'c'"),
        ("a : b -4", "a : b -4-", "line 10: found '-4-'"),
        ("1 : 1 1", "1 : 1 0.5", "line 8: state 'b'"),
        ("b : a 0\n", "b : a 0\n1\n", "line 7: found 2 numbers"),
        ("T: go : * : b 0.5", "T: go :", "line 6: expected `T: action"),
    ]:
        with pytest.raises(mk.ModelError, match=words):
            load_text(tmp_path, "m.mdp", text.replace(old, new))


def test_every_unknown_cassandra_state_is_listed_but_only_the_first_get_hints(tmp_path):
    lines = [f"T: 0 : 0 : {state} 0" for state in range(2, 6002)]
    with pytest.raises(mk.ModelError, match=r"line 3: .* has: 0, 1\. \(6,000 problems") as caught:
        load_text(tmp_path, "m.mdp", "\n".join(["states: 2", "actions: 1", *lines]))
    assert caught.value.problems[-1] == "m.mdp, line 6002: There is no state '6001'."


def load_files(folder, files, **options):
    """The model in the first of the files."""
    for name, text in files.items():
        (folder / name).write_text(text)
    return mk.load(folder / next(iter(files)), **options)


ONE_REWARD = {
    "m.mdp": "states: 1\nactions: 1\nT: * identity\nR: 0 : 0 : 0 {}\n",
    "m.txt": "numStates 1\nnumActions 1\ndiscount 0.5\ntransition 0 0 0 {} 1\n",
    "m.drn": "@type: MDP\n@nr_states\n1\n@model\nstate 0 [{}]\naction 0\n0 : 1\n",
}


@pytest.mark.parametrize("name", ONE_REWARD)
def test_the_formats_agree_on_numbers(tmp_path, name):
    for word, value in {"(1/2)": 0.5, "(-1)/(4)": -0.25, "1.5/3": 0.5, "+.5E1": 5}.items():
        assert load_text(tmp_path, name, ONE_REWARD[name].format(word)).rewards == [value]
    for word in "(3)", "25%", "$4", "1_000", "1/0", "(1/2", "\u0663":
        with pytest.raises(mk.ModelError, match=r"line \d"):
            load_text(tmp_path, name, ONE_REWARD[name].format(word))


def test_a_colon_may_come_before_a_number(tmp_path):
    text = "T: a : start : T : 1\nT: a : T : T : 1/2\nT:a:T:start:0.5\nR: a : * : T : 4\n"
    assert load_text(tmp_path, "m.mdp", PREAMBLE + text).rewards.tolist() == [4, 2]
    seen = "observations: 2\nT: * identity\nO: a : * : 0 : 1\nR: a : T : * : 0 : 3\n"
    assert load_text(tmp_path, "m.pomdp", PREAMBLE + seen).rewards.tolist() == [0, 3]


@pytest.mark.parametrize(("name", "mode"), [("m.drn.gz", "w:gz"), ("m.tar.xz", "w:xz")])
def test_drn_in_a_tar_archive(tmp_path, name, mode):
    (tmp_path / "inner").write_text(DRN)
    with tarfile.open(tmp_path / name, mode) as archive:
        archive.add(tmp_path / "inner", "any name")
    assert outcomes(mk.load(tmp_path / name)) == listed(ROWS)


def test_prism_writes_its_first_structure_last_in_drn(tmp_path):
    text = DRN.replace("// a comment", "// Exported by prism")
    mdp = load_text(tmp_path, "m.drn", text)
    assert (list(mdp.named_rewards), mdp.rewards.tolist()) == (["time", "pay"], [5, 6, 0])
    bare = "// Exported by prism\n@type: MDP\n@nr_states\n1\n@model\nstate 0\naction a []\n0 : 1"
    assert load_text(tmp_path, "m.drn", bare).named_rewards == {}


def test_rewards_in_the_row_form_join_their_state_rewards(tmp_path):
    files = {"m.tra": "2 3 4\n0 1:0 rest\n0 0.5:0 0.5:1 go\n1 1:0 back\n", "m.srew": SREW}
    mdp = load_files(tmp_path, files | {"m.trew": "2 3 2\n0\n0 8:1\n1 -1:0\n"})
    assert list(mdp.named_rewards) == ["pay"]
    assert [mdp.transitions(0, "rest")[0].reward, mdp.transitions(0, "go")[1].reward] == [1, 9]
    assert load_files(tmp_path, files | {"m.trew": "2 3 0\n0\n0\n1\n"}).rewards.tolist() == [
        1,
        1,
        0,
    ]
    with pytest.raises(mk.ModelError, match=r"line 2: .*each of its choices"):
        load_files(tmp_path, files | {"m.trew": "2 3 1\n0 8:0\n1\n"})


@pytest.mark.parametrize("sibling", ["m.v2", "m2", "m.big"])
@pytest.mark.parametrize("ending", [".srew", "1.srew", ".time.state.rew", ".rews"])
def test_the_rewards_of_a_sibling_stay_its_own(tmp_path, sibling, ending):
    loop = "1 1 1\n0 0 0 1\n"
    files = {"m.tra": loop, f"{sibling}.tra": loop, sibling + ending: "1 1\n0 7\n"}
    assert load_files(tmp_path, files).rewards == [0]
    assert mk.load(tmp_path / f"{sibling}.tra").rewards == [7]


def test_rewards_that_could_be_either_models_are_refused(tmp_path):
    with pytest.raises(mk.ModelError, match=r"m1\.srew and m2\.srew"):
        load_files(tmp_path, {"m.tra": TRA, "m1.tra": TRA, "m1.srew": SREW, "m2.srew": SREW})


@pytest.mark.parametrize(
    "files",
    [
        {"m.tra": "3 2 2\n0 0 1 1 a\n0 1 2 1 b\n", "m.srew": "3 1\n1 4\n",
         "m.trew": "3 2 1\n0 0 1 1"},
        {"m.drn": "@type: MDP\n@nr_states\n3\n@nr_choices\n1\n@model\n"
         "state 0 [0]\naction 0 [1]\n1 : 1\nstate 1 [4]\nstate 2 [0]\n"},
    ],
)  # fmt: skip
def test_a_deadlock_with_a_state_reward_is_refused(tmp_path, files):
    with pytest.raises(mk.ModelError, match="State 1 has the reward '1' but no choice"):
        load_files(tmp_path, files)


@pytest.mark.parametrize("name", ["à jeter", "è rotto", "på lager", "año", "größer", "5 €", "não"])
def test_western_text_needs_no_encoding(tmp_path, name):
    text = TEXTS["m.csv"].replace("stay", name).encode("cp1252")
    mdp = load_text(tmp_path, "m.csv", text)
    assert mdp.actions == ("go", name)
    assert "encoding=" in mdp.about.notes[0]


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1251", ("работать", "изношенный")),
        ("gbk", ("全新的机器", "已经磨损")),
        ("cp1254", ("aşınmış", "değiştir")),  # noqa: RUF001
    ],
)
def test_other_code_pages_must_be_named(tmp_path, encoding, names):
    text = f"states: {' '.join(names)}\nactions: a\nT: a identity\nR: a : {names[1]} : * 1\n"
    with pytest.raises(mk.ModelError, match="encoding="):
        load_text(tmp_path, "m.mdp", text.encode(encoding))
    told = mk.load(tmp_path / "m.mdp", encoding=encoding)
    assert (told.states, told.about.notes) == (names, ())
    for wrong, words in ("utf-8", "not utf-8 text"), ("klingon", "no encoding"):
        with pytest.raises(mk.ModelError, match=words):
            mk.load(tmp_path / "m.mdp", encoding=wrong)
