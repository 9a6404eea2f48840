"""What only a real process shows."""

import os
import subprocess
import sys

import pytest

HEAVY = {"gymnasium", "jinja2", "matplotlib", "numba", "numpy", "polars", "pydantic", "scipy"}


def start(*words, flags=(), **environment):
    command = [sys.executable, *flags, "-m", "mdpkit", *words]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdout=pipe, stderr=pipe, env=os.environ | environment)


def imported(importtime):
    return {line.split("|")[-1].strip() for line in importtime.decode().splitlines()}


@pytest.mark.parametrize(
    ("line", "needed"),
    [
        ("--help", ""),
        ("info machine.mdpk", "numpy"),
        ("convert machine.mdpk machine.umb", "numpy"),
        ("solve machine.mdpk --discount 0.9", "numpy"),
        ("solve machine.csv --discount 0.9 --output best.csv", "numpy polars"),
    ],
)
def test_a_command_on_a_small_model_loads_only_what_it_needs(mdpkit, line, needed):
    mdpkit("convert machine.csv machine.mdpk")
    process = start(*line.split(), flags=["-Ximporttime"])
    _, err = process.communicate()
    assert (process.returncode, imported(err) & HEAVY) == (0, set(needed.split()))


def test_a_lake_on_an_ascii_terminal_loads_nothing_heavier_than_gymnasium():
    process = start("solve", "FrozenLake8x8-v1", flags=["-Ximporttime"], PYTHONIOENCODING="ascii")
    out, err = process.communicate()
    assert process.returncode == 0
    assert b"Start value  1 " in out
    assert b"> > >" in out
    assert imported(err) & HEAVY == {"numpy", "gymnasium"}


@pytest.mark.skipif(sys.platform == "win32", reason="pipes break differently there")
def test_a_broken_pipe_is_quiet():
    with start("solve", "student") as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="no device is always full here")
def test_help_on_a_full_disk_is_one_line_of_error():
    with open("/dev/full", "w") as full:
        command = [sys.executable, "-m", "mdpkit", "--help"]
        done = subprocess.run(command, stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2
    assert done.stderr == "Error: Cannot write the output: No space left on device.\n"


def test_ctrl_c_is_quiet(mdpkit, monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("mdpkit.cli.solving.solve", interrupted)
    status, out, err = mdpkit("solve student")
    assert (status, out, err.strip()) == (130, "", "")


def test_version(mdpkit):
    assert mdpkit("--version").out.startswith("mdpkit 0.")
