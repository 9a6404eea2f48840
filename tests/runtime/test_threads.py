import subprocess
import sys
import threading

from mdpkit.runtime.threads import each_in_parallel

SCRIPT = """
import time
from mdpkit.runtime.threads import abandonable

def interrupt():
    raise KeyboardInterrupt

try:
    abandonable(lambda: (time.sleep({seconds}), print("finished")), interrupt, endless={endless})
except KeyboardInterrupt:
    print("abandoned")
"""


def printed(**settings):
    command = [sys.executable, "-c", SCRIPT.format(**settings)]
    return subprocess.check_output(command, text=True, timeout=30).split()


def test_the_exit_waits_for_abandoned_work_unless_it_is_endless():
    assert printed(seconds=0.7, endless=False) == ["abandoned", "finished"]
    assert printed(seconds=60, endless=True) == ["abandoned"]


def test_a_thread_that_ends_its_share_helps_the_others():
    others_done = threading.Semaphore(0)

    def square(number):
        if number == 0:  # the rest of its share can only be taken by the other thread
            assert all(others_done.acquire(timeout=20) for _ in range(7))
        others_done.release()
        return number**2

    assert each_in_parallel(square, range(8), 2) == [0, 1, 4, 9, 16, 25, 36, 49]
