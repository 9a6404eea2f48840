"""What only a real process shows."""

import os
import subprocess
import sys

import pytest


def start(*words, flags=(), **environment):
    command = [sys.executable, *flags, "-m", "mdpkit", *words]
    pipe = subprocess.PIPE
    return subprocess.Popen(command, stdout=pipe, stderr=pipe, env=os.environ | environment)


def imported(importtime):
    return {line.split("|")[-1].strip() for line in importtime.decode().splitlines()}


def test_help_loads_nothing_heavy():
    out, err = start("--help", flags=["-Ximporttime"]).communicate()
    assert b"solve" in out
    assert "numpy" not in imported(err)


def test_a_lake_on_an_ascii_terminal_loads_nothing_heavier_than_gymnasium():
    process = start("solve", "FrozenLake8x8-v1", flags=["-Ximporttime"], PYTHONIOENCODING="ascii")
    out, err = process.communicate()
    assert process.returncode == 0
    assert b"Start value  1 " in out
    assert b"> > >" in out
    assert not imported(err) & {"scipy", "numba", "polars", "matplotlib"}


@pytest.mark.skipif(sys.platform == "win32", reason="pipes break differently there")
def test_a_broken_pipe_is_quiet():
    with start("solve", "student") as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_ctrl_c_is_quiet(mdpkit, monkeypatch):
    def interrupted(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr("mdpkit.cli.solving.solve", interrupted)
    status, out, err = mdpkit("solve student")
    assert (status, out, err.strip()) == (130, "", "")


def test_version(mdpkit):
    assert mdpkit("--version").out.startswith("mdpkit 0.")


def test_a_file_that_a_program_leaves_open_is_written(tmp_path):
    program, log = tmp_path / "shop.py", tmp_path / "log.txt"
    lines = "import mdpkit", f"log = open({str(log)!r}, 'w')", "def model():", "  log.write('made')"
    program.write_text("\n".join([*lines, "  return mdpkit.examples.student()"]))
    with start("info", str(program)) as process:
        process.communicate()
    assert (process.returncode, log.read_text()) == (0, "made")
