import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(("mode", "seconds"), [("uncompiled", "inf"), ("compiled", "0")])
def test_random_models_meet_the_oracle_on_the_paths_of_large_ones(mode, seconds):
    """Uncompiled, every index of every kernel is checked too."""
    command = [sys.executable, "-m", "tests.solver.large_paths", seconds, "280"]
    done = subprocess.run(command, capture_output=True, text=True, cwd=Path(__file__).parents[2])
    assert done.stdout.split() == [mode], done.stderr[-3000:]
