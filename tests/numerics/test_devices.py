import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

PROGRAM = Path(__file__).with_name("distributed_program.py")

# JAX's CPU collectives listen on whatever address the host's name has. In a network namespace of
# their own, under the name localhost, the two processes have only loopback.
ISOLATE = ["unshare", "--map-root-user", "--net", "--uts"]
LAUNCH = """
import fcntl, socket, struct, subprocess, sys
socket.sethostname("localhost")
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 1))  # SIOCSIFFLAGS: up
hosts = [subprocess.Popen([sys.executable, sys.argv[1], "127.0.0.1:5000", k]) for k in "01"]
try:
    sys.exit(any([host.wait(240) for host in hosts]))
finally:
    for host in hosts:
        host.kill()
"""


def succeed(*command):
    paths = [str(PROGRAM.parents[1]), *filter(None, [os.environ.get("PYTHONPATH")])]  # for oracles
    env = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
    done = subprocess.run(command, capture_output=True, text=True, timeout=500, env=env)
    assert done.returncode == 0, done.stderr


def test_four_devices_give_the_results_of_one():
    succeed(sys.executable, PROGRAM)


def test_chosen_devices_and_meshes_are_obeyed():
    succeed(sys.executable, PROGRAM.with_name("placement_program.py"))


def test_two_processes_give_the_results_of_one():
    if not shutil.which("unshare") or subprocess.run([*ISOLATE, "true"]).returncode:
        pytest.skip("needs a network namespace, to keep the collectives on loopback")
    succeed(*ISOLATE, sys.executable, "-c", LAUNCH, PROGRAM)
