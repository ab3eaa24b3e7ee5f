"""Two workers, started as on two machines: each by a command of its own, with the framework's own settings.

Both engines listen on every interface, so they get a network of their own, with only its loopback up.
"""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest
import yaml
from attrs import frozen

import zoo
from tests import support
from tests.training.test_imported import write_folded
from tests.training.test_skipping import damage
from tests.training.test_steps import gap
from zoo.training import state as states

pytestmark = pytest.mark.exhaustive

# Holds a network namespace open, until its standard input closes.
NETWORK = """
import fcntl, socket, struct, sys
fcntl.ioctl(socket.socket(), 0x8914, struct.pack("16sH22x", b"lo", 0x41))
print("up", flush=True)
sys.stdin.read()
"""
# `zoo`, with its process id in a file, and with a pause after its first save.
WORKER = """
import os, pathlib, sys, time
from zoo.cli.main import main
from zoo.training.folder import RunFolder

home, seconds = pathlib.Path(sys.argv.pop(1)), float(sys.argv.pop(1))
(home / "pid").write_text(str(os.getpid()))
save = RunFolder.save

def save_and_pause(*arguments):
    save(*arguments)
    if not (home / "paused").exists():
        (home / "paused").touch()
        time.sleep(seconds)

RunFolder.save = save_and_pause
main()
"""
PATIENCE = 600  # seconds, so that a fault fails the test and does not hang it


@frozen
class Machine:
    home: Path
    process: subprocess.Popen

    @property
    def output(self):
        """Paddle's launcher keeps its worker's output in a file."""
        log = self.home / "log/workerlog.0"
        return (log if log.exists() else self.home / "output").read_text()

    def wait(self, seconds=PATIENCE):
        return self.process.wait(seconds)


@pytest.fixture
def start(backend, tmp_path):
    """Starts `zoo train` on both machines, each with its own further arguments."""
    if not (shutil.which("unshare") and shutil.which("nsenter")):
        pytest.skip("a network namespace cannot be made here")
    script = tmp_path / "worker.py"
    script.write_text(WORKER)
    machines = []

    def start_machine(rank, arguments):
        home = tmp_path / f"machine{len(machines)}"
        home.mkdir()
        first_port = 7000 + 10 * (len(machines) // 2)
        environment = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
        environment |= {"PYTHONPATH": str(support.ROOT), "OMP_NUM_THREADS": "1", "CUDA_VISIBLE_DEVICES": ""}
        command = ["nsenter", f"--target={network.pid}", "--user", "--net", "--preserve-credentials", sys.executable]
        if backend == "tf":
            cluster = {"worker": [f"127.0.0.1:{first_port + index}" for index in range(2)]}
            environment["TF_CONFIG"] = json.dumps({"cluster": cluster, "task": {"type": "worker", "index": rank}})
        else:
            command += ["-m", "paddle.distributed.launch", f"--master=127.0.0.1:{first_port}", "--host=127.0.0.1"]
            command += ["--nnodes=2", f"--rank={rank}", f"--log_dir={home / 'log'}"]
        command += map(str, [script, home, *arguments])
        with (home / "output").open("w") as output:
            process = subprocess.Popen(
                command, env=environment, cwd=home, stdout=output, stderr=output, start_new_session=True
            )
        machines.append(Machine(home, process))
        return machines[-1]

    def start_both(*arguments, own=((), ()), pause=0):
        shared = pause, "train", f"--backend={backend}", "--json", *arguments
        return [start_machine(rank, (*shared, *own[rank])) for rank in range(2)]

    holder = ["unshare", "-rn", sys.executable, "-c", NETWORK]
    with subprocess.Popen(holder, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as network:
        if not network.stdout.readline():
            pytest.skip("a network namespace cannot be made here")
        yield start_both
        for machine in machines:
            if machine.process.poll() is None:
                os.killpg(machine.process.pid, signal.SIGKILL)
                with suppress(OSError):  # the launcher gives its worker a session of its own
                    os.kill(int((machine.home / "pid").read_text()), signal.SIGKILL)
                machine.wait()


@pytest.fixture
def fields(recipe, colours, tmp_path):
    """Six steps an epoch, with batch norm frozen. The file has half the batch."""
    data = shutil.copytree(colours, tmp_path / "photos")
    fields = recipe | {"data": str(data), "freeze": ["*bn*", "*downsample.1"], "epochs": 3, "max_steps": None}
    (tmp_path / "recipe.yaml").write_text(yaml.safe_dump(fields | {"batch_size": 4}))
    return fields


def wait_for_pause(machines):
    deadline = time.monotonic() + PATIENCE
    while not (machines[0].home / "paused").exists():
        assert [machine.process.poll() for machine in machines] == [None, None], [each.output for each in machines]
        assert time.monotonic() < deadline
        time.sleep(0.05)


def assert_both_finish(machines):
    assert [machine.wait() for machine in machines] == [0, 0], [machine.output for machine in machines]


def test_two_machines_equal_one_worker_past_a_long_save_and_a_damaged_picture(start, fields, backend, tmp_path):
    """The pause is longer than the 30 seconds that Paddle's gloo waits."""
    zoo.train(fields, out=tmp_path / "one", backend=backend, max_steps=6)
    zoo.train(fields, out=tmp_path / "two", backend=backend, max_steps=6)
    picture = tmp_path / "photos/green/3.png"
    damage(picture)
    machines = start("--resume", "--out", tmp_path / "two", "--set=batch_size=4", "--set=max_steps=18", pause=35)
    zoo.train(out=tmp_path / "one", backend=backend, resume=True, max_steps=None)
    assert_both_finish(machines)
    assert gap(tmp_path / "two", tmp_path / "one") < 1e-4
    for machine in machines:
        assert '"skipped": 1' in machine.output
        assert f"cannot read {picture}" in machine.output
        assert "computes on the CPU" in machine.output


def test_two_machines_agree_on_the_norms_of_a_folded_model_and_validate(start, colours, tmp_path):
    source = write_folded(tmp_path / "folded.safetensors", classes=10)
    fields = "--set=batch_size=8", "--set=max_steps=2", "--set=mode=eager"
    assert_both_finish(start(source, "--data", colours, "--out", tmp_path / "run", *fields))
    progress = states.load(tmp_path / "run/checkpoint.safetensors").progress
    assert "conv0_bn" in progress.added_layers
    assert "top1" in progress.history[-1]


@pytest.mark.parametrize("victim", [0, 1])
def test_when_one_is_killed_the_other_stops_and_the_run_resumes(start, fields, backend, victim, tmp_path):
    arguments = tmp_path / "recipe.yaml", "--out", tmp_path / "two"
    machines = start(*arguments, pause=3)
    wait_for_pause(machines)
    os.kill(int((machines[victim].home / "pid").read_text()), signal.SIGKILL)
    survivor = machines[1 - victim]
    assert survivor.wait(120) == 1
    assert "another worker has stopped" in survivor.output
    assert "Traceback" not in survivor.output
    machines[victim].wait()
    assert states.load(tmp_path / "two/checkpoint.safetensors").progress.step == 6

    machines = start(*arguments, "--resume")
    zoo.train(fields, out=tmp_path / "one", backend=backend)
    assert_both_finish(machines)
    assert gap(tmp_path / "two", tmp_path / "one") < 1e-4


def test_a_machine_that_lacks_the_checkpoint_does_not_start_afresh(start, fields, tmp_path):
    zoo.train(fields, out=tmp_path / "first", backend="paddle", max_steps=2)
    folders = [("--out", tmp_path / "first"), ("--out", tmp_path / "second")]
    for machine in start(tmp_path / "recipe.yaml", "--resume", own=folders):
        assert machine.wait() == 2
        assert "the workers differ" in machine.output
    assert states.load(tmp_path / "first/checkpoint.safetensors").progress.step == 2
