import pytest

from tests.hardware.test_mpi import launch, needs_mpi


@needs_mpi
@pytest.mark.parametrize("ranks", [1, 2])
def test_ranks_refuse_temperatures_and_uncertainty(ranks, tmp_path):
    done = launch(ranks, "mpi4py", "-m", "tests.hardware.nonlinear_checks", tmp_path)
    assert done.stdout.count("all refused") == ranks, done.stderr
