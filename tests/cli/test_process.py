"""A command's process starts and ends quickly, and loses nothing by it."""

import gc
import os
import subprocess
import sys

import pytest

# A function and its module's globals form a cycle, so only the collector closes this file.
FORGETFUL = """
import gc, gymnasium, mdpkit
log = open("log.txt", "w")
log.write(str(gc.get_threshold()))
gymnasium.register("Mine-v0", "gymnasium.envs.toy_text:FrozenLakeEnv", max_episode_steps=9)
def model():
    return mdpkit.examples.student()
"""

WATCHED = """
import atexit, gc, io, os, sys
from mdpkit.cli import main

@atexit.register
def report():
    frozen = gc.get_freeze_count() > 10_000
    gc.unfreeze()
    writers = [x for x in gc.get_objects() if type(x) in (io.BufferedWriter, io.BufferedRandom)]
    left = [x.name for x in writers if not x.closed and x.name not in ("<stdout>", "<stderr>")]
    print(frozen, left, os.environ["OPENBLAS_THREAD_TIMEOUT"])

sys.exit(main())
"""


def run(folder, *words, **environment):
    command, environment = [sys.executable, *words], os.environ | environment
    return subprocess.check_output(command, cwd=folder, env=environment, text=True)


@pytest.mark.parametrize(
    "line", ["info shop.py", "info shop:Mine-v0", "play shop:Mine-v0 --policy random --episodes 1"]
)
def test_a_file_that_a_users_code_leaves_open_is_written(tmp_path, line):
    (tmp_path / "shop.py").write_text(FORGETFUL)
    run(tmp_path, "-m", "mdpkit", *line.split())
    assert (tmp_path / "log.txt").read_text() == str(gc.get_threshold())


def test_the_short_exit_runs_atexit_and_finds_no_file_open(tmp_path):
    line = "solve student --output best.xlsx --report best.html --plot best.png"
    out = run(tmp_path, "-c", WATCHED, *line.split(), OPENBLAS_THREAD_TIMEOUT="7")
    assert out.splitlines()[-1] == "True [] 7"
    assert len(list(tmp_path.glob("best.*"))) == 3


def test_a_command_within_another_program_leaves_its_process_alone(mdpkit):
    gc.unfreeze()  # or the count would fall as frozen objects die
    before = gc.get_threshold(), gc.get_freeze_count(), dict(os.environ)
    assert mdpkit("solve student").status == 0
    assert (gc.get_threshold(), gc.get_freeze_count(), dict(os.environ)) == before
