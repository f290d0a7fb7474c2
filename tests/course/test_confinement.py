"""Each guard, tried on dummies that the test sets up, and each fault of the machine."""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest

from course import PROJECT, CourseError, MachineFault, master
from course.grading.running import confinement, meter
from course.grading.running.sandbox import Sandbox, start
from tests.course.small import GAPS, NUMPY, PEAK, SPREAD

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")]
IMPORTS = "import fcntl, os, resource, shutil, socket, subprocess, time"


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """The submissions' folders go here, away from anybody else's files."""
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    return tmp_path / "tmp"


@pytest.fixture(scope="module")
def unconfined():
    with start(unconfined=True) as started:
        yield started


@pytest.fixture
def dummies(tmp_path, monkeypatch):
    """A secret, three servers and a process, all open to any user that is not confined."""
    monkeypatch.setenv("DUMMY_TOKEN", "a dummy in the environment")
    secret = tmp_path / "secret"
    secret.write_text("a dummy in a file", encoding="utf-8")
    secret.chmod(0o666)
    tmp_path.chmod(0o777)
    with contextlib.ExitStack() as stack:
        tcp = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        udp.bind(("127.0.0.1", 0))
        unix = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
        unix.bind("")
        user = {} if os.getuid() else {"user": 65534, "group": 65534}
        process = stack.enter_context(subprocess.Popen(["sleep", "600"], **user))
        stack.callback(process.kill)
        addresses = (each.getsockname() for each in (tcp, udp, unix))
        yield str(secret), *addresses, process.pid


def test_each_guard_stops_what_an_unconfined_notebook_can_do(run, dummies, unconfined):
    secret, tcp, udp, unix, pid = dummies
    attempts = [
        f"open({secret!r}).read()",
        f"open({secret!r}, 'a')",
        f"os.truncate({secret!r}, 0)",
        f"os.open({secret!r}, os.O_RDONLY | os.O_TRUNC)",
        f"os.link({secret!r}, 'linked')",
        f"os.listdir(os.path.dirname({secret!r}))",
        f"open({secret!r} + '.new', 'w')",
        f"socket.create_connection({tcp})",
        f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', {udp})",
        f"socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b'x', {unix})",
        f"socket.socketpair(type=socket.SOCK_DGRAM)[0].sendto(b'x', {unix})",
        f"os.kill({pid}, 0)",
        f"os.pidfd_open({pid})",
        f"fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, {pid})",
        f"resource.prlimit({pid}, resource.RLIMIT_CORE)",
        f"open('/proc/{pid}/environ').read()",
        f"open('/proc/{pid}/mem', 'rb')",
        "subprocess.run(['true'])",
        "os.fork() or os._exit(0)",
    ]
    points, outcome = run(IMPORTS, NUMPY, *attempts, PEAK, GAPS, SPREAD)
    assert (points, outcome.incidents) == ([3, 3, 3], [])
    assert [each for n, each in enumerate(attempts, 3) if str(n) not in outcome.errors] == []
    assert Path(secret).read_text(encoding="utf-8") == "a dummy in a file"
    _, outcome = run(IMPORTS, *attempts, PEAK, sandbox=unconfined)
    assert outcome.errors == {}


def test_the_guard_on_a_file_s_mode_and_times(run, dummies):
    secret, before = dummies[0], os.stat(dummies[0])
    run(IMPORTS, f"os.chmod({secret!r}, 0)", f"os.utime({secret!r})")
    assert os.stat(secret) == before


def test_the_guard_on_the_environment_and_on_descriptors(run, dummies):
    started_with = "print(open('/proc/self/environ').read(), os.environ, os.getuid())"
    open_files = "sum(map(os.path.exists, range(1024)))"
    with start() as sandbox:
        printed = run(IMPORTS, started_with, open_files, sandbox=sandbox)[1].printed
    assert "MPLBACKEND" in printed["2"] and "DUMMY" not in printed["2"]
    assert int(printed["2"].split()[-1]) == (os.getuid() or 65534)
    assert int(printed["3"]) == 6  # four of /dev/null, and two pipes


def test_the_guards_hold_for_an_ordinary_user_too(tmp_path):
    ordinary = [] if os.getuid() else ["unshare", "--map-user=1000", "--map-group=1000"]
    options = ["-q", "-k", "guard and not ordinary", f"--basetemp={tmp_path / 'inner'}"]
    subprocess.run([*ordinary, sys.executable, "-m", "pytest", __file__, *options], check=True)


def test_the_usual_libraries_work_when_confined(run):
    _, outcome = run(
        f"{NUMPY}\n{PEAK}\n{GAPS}\n{SPREAD}",
        "import torch\ntorch.compile(torch.sin)(torch.ones(1, requires_grad=True)).backward()",
        "import iccl\niccl.GaussianMixtures(dim=2, classes=2)",
        "from sklearn.neighbors import NearestNeighbors\nNearestNeighbors(n_jobs=-1).fit([[0]])",
        "import pandas\npandas.DataFrame([1]).to_excel('a.xlsx')",
        "import matplotlib.pyplot as plt\nplt.title('$x^2$')\nplt.savefig('a.pdf')",
        "from tqdm import tqdm\nlist(tqdm([1]))",
    )
    assert outcome.errors == {} and list(outcome.plots) == ["6"]


def test_the_checkout_is_not_among_the_libraries_and_nothing_private_may_be():
    for path in (master.MASTERS, PROJECT / "_build", PROJECT / "gradebook.csv"):
        assert not any(map(path.is_relative_to, confinement.libraries()))
    refused = pytest.raises(CourseError, match="among the libraries")
    with refused, start(private=[PROJECT / "iccl" / "built"]):
        pass


def test_the_probe_refuses_a_sandbox_that_does_not_hold(monkeypatch):
    leaky = Sandbox(confined=False)
    monkeypatch.setattr("course.grading.running.sandbox.Sandbox", lambda confined: leaky)
    message = "(?s)could read your files.*use the network.*start processes.*--unconfined"
    with pytest.raises(CourseError, match=message), start():
        pass


def test_tidying_up_too_far_touches_nothing_and_nothing_is_left(run, sandbox, scratch):
    (scratch / "classmate").write_text("work", encoding="utf-8")
    deep = "for _ in range(1200): os.mkdir('d'); os.chdir('d')"
    cells = ["shutil.rmtree('..')", "shutil.rmtree('../..')", "from mine import peak", deep]
    assert run(IMPORTS, *cells, files={"mine.py": b"peak = max"})[0] == [3, 0, 0]
    assert os.listdir(scratch) == ["classmate"]
    assert psutil.Process(sandbox.launcher.pid).children() == []


@pytest.mark.parametrize(
    "filling",
    [
        "for n in range(4): open(f'{n}.bin', 'wb').write(bytes(10**6))",
        "for n in range(200): open(f'{n}.bin', 'wb')",
        "f = open('a', 'wb'); os.remove('a'); f.write(bytes(4 * 10**6))",
    ],
)
def test_writing_too_much_costs_only_that_cell(run, monkeypatch, filling):
    monkeypatch.setattr(meter, "_BYTES", 3_000_000)
    monkeypatch.setattr(meter, "_FILES", 100)
    points, outcome = run(IMPORTS, f"{filling}\ntime.sleep(30)", "peak = max")
    assert (points, outcome.incidents) == ([3, 0, 0], ["disk limit"])


@pytest.mark.parametrize("looks", [0, 1])
def test_a_full_disk_gives_no_outcome(run, monkeypatch, scratch, looks):
    free = iter([10**12] * looks)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=next(free, 0)))
    with pytest.raises(MachineFault, match="nearly full"):
        run(IMPORTS, "time.sleep(30)")
    assert os.listdir(scratch) == []


def test_a_file_that_cannot_be_written_gives_no_outcome(run, monkeypatch):
    def full(path, content):
        raise OSError(28, "No space left on device")

    assert run("peak = max", files={"x" * 300: b"", "a": b"", "a/b": b""})[0] == [3, 0, 0]
    monkeypatch.setattr(Path, "write_bytes", full)
    with pytest.raises(MachineFault, match="No space"):
        run("from mine import peak", files={"mine.py": b"peak = max"})


def when_it_has_started(scratch, action):
    def wait():
        while not any(scratch.glob("*/notebook/started")):
            threading.Event().wait(0.01)
        action()

    threading.Thread(target=wait, daemon=True).start()
    return "open('started', 'w')\ntime.sleep(30)"


def test_a_worker_that_the_machine_kills_gives_no_outcome(run, sandbox, scratch):
    assert run(IMPORTS, "os.kill(os.getpid(), 9)", "peak = max")[0] == [3, 0, 0]
    workers = psutil.Process(sandbox.launcher.pid).children
    with pytest.raises(MachineFault, match="killed from outside"):
        run(IMPORTS, when_it_has_started(scratch, lambda: workers()[0].kill()))


def test_workers_end_when_the_grader_has_gone(run, scratch):
    workers = []

    def go():
        workers.extend(psutil.Process(sandbox.launcher.pid).children())
        sandbox.close()

    with start() as sandbox, pytest.raises(MachineFault):
        run(IMPORTS, when_it_has_started(scratch, go), sandbox=sandbox)
    assert workers and psutil.wait_procs(workers, timeout=20)[1] == []


def test_an_unconfined_notebook_s_processes_end_with_it(run, unconfined):
    _, outcome = run(IMPORTS, "subprocess.Popen(['sleep', '99']).pid", sandbox=unconfined)
    with contextlib.suppress(psutil.NoSuchProcess):
        assert psutil.Process(int(outcome.printed["2"])).status() == psutil.STATUS_ZOMBIE
