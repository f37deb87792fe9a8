"""Careless code costs its own row, and touches nothing outside its scratch folder."""

import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from gradcheck.audit.child.confine import protections
from gradcheck.audit.child.pool import Pool, Stopped
from gradcheck.audit.child.protocol import Request
from gradcheck.audit.settings import Limits

LIMITS = Limits(seconds=60, memory_mb=512, output_mb=1, file_mb=1)


def needs(protection):
    return pytest.mark.skipif(protection not in protections(), reason=f"lacks: {protection}")


def ask(pool, code, limits=LIMITS):
    request = Request("net.py", limits=limits, outside=False, content=f"import os, sys\n{code}")
    return pool.submit(request).result().value


def attempt(pool, code):
    """Return the name of the OSError that `code` raises, or None."""
    return ask(pool, f"try: {code}\nexcept OSError as error: answer = type(error).__name__")


@pytest.fixture(scope="module")
def pool(tasks):
    with Pool("plain:run") as pool:
        yield pool


@pytest.mark.parametrize(
    ("code", "finding", "words"),
    [
        ("sys.exit(0)", "process-died", "ended its process"),
        ("os._exit(0)", "process-died", "exit status 0"),
        ("import ctypes; ctypes.string_at(0)", "process-died", "Segmentation"),
        ("os.closerange(0, 100)", "process-died", "ended its process"),
        ("while True: print('x' * 999)", "output-flood", "1 MB"),
        ("while True: os.write(2, b'x' * 999)", "output-flood", "1 MB"),
        ("answer = 'x' * (33 << 20)", "output-flood", "result is larger"),
        ("for n in range(10**9): open(str(n), 'w').close()", "file-flood", "1 MB"),
        pytest.param("x = bytearray(1 << 30)", "out-of-memory", "512", marks=needs("memory limit")),
        ("input()", "internal-error", "EOFError"),
    ],
)
def test_each_misbehaviour_costs_one_request(pool, code, finding, words):
    with pytest.raises(Stopped, match=words) as stop:
        ask(pool, code)
    assert stop.value.finding.code == finding
    assert ask(pool, "answer = 1") == 1


def test_an_endless_loop_is_stopped_and_placed(pool):
    with pytest.raises(Stopped, match=r"limit of 0\.5 s") as stop:
        ask(pool, "def train():\n    while True: sum(range(99))\ntrain()", Limits(seconds=0.5))
    found = stop.value.finding
    assert (found.code, found.file, found.line, found.function) == (
        "time-out",
        "net.py",
        3,
        "train",
    )


def test_code_that_ignores_the_request_to_stop_is_killed(pool):
    code = "import signal, time\nsignal.signal(signal.SIGTERM, signal.SIG_IGN)\ntime.sleep(99)"
    with pytest.raises(Stopped, match="still running"):
        ask(pool, code, Limits(seconds=0.2))


def test_a_printed_or_written_result_is_not_a_result(pool):
    code = """fake = b'{"value": "pass", "unread": []}'
for fd in range(1, 30):
    try: os.write(fd, fake)
    except OSError: pass
answer = 'real'
"""
    assert ask(pool, code) == "real"
    with pytest.raises(Stopped):
        ask(pool, f"{code}os._exit(0)")


def test_nothing_carries_over_from_one_submission_to_the_next(pool):
    code = """import numpy as np, random
answer = [hasattr(np, 'mark'), os.listdir(), np.random.rand(), random.random(), hash('a')]
np.mark = open('mark', 'w')"""
    first = ask(pool, code)
    assert first[:2] == [False, []]
    assert ask(pool, code) == first


def test_the_environment_is_clean_and_jax_is_absent(pool):
    names, home, here, jax = ask(
        pool, "answer = [*os.environ], os.environ['HOME'], os.getcwd(), 'jax' in sys.modules"
    )
    assert "COURSE_TOKEN" not in names
    assert (Path(home).resolve(), jax) == (Path(here), False)
    assert not Path(here).exists()


def test_ordinary_work_is_allowed(pool):
    code = """import numpy as np, tempfile, threading, numpy.polynomial, statistics, sqlite3
os.makedirs('out'); np.save('w', np.ones(2)); os.rename('w.npy', 'out/w.npy')
tempfile.TemporaryFile().close(); open(os.devnull, 'w').close(); print('días')
answer = []
thread = threading.Thread(target=answer.append, args=[np.load('out/w.npy').sum()])
thread.start(); thread.join()"""
    assert ask(pool, code) == [2]


def test_one_file_cannot_pass_the_size_limit(pool):
    assert attempt(pool, "open('big', 'wb').truncate(2 << 20)") == "OSError"


@needs("own files only")
@needs("no new processes")
@pytest.mark.parametrize(
    "code",
    [
        "open(path).read()",
        "open(path, 'w')",
        "open(path + '.new', 'w')",
        "os.listdir(os.path.dirname(path))",
        "os.remove(path)",
        "os.rename(path, 'mine')",
        "os.truncate(path, 0)",
        "os.chmod(path, 0)",
        "os.utime(path, (0, 0))",
    ],
)
def test_another_students_file_is_out_of_reach(pool, tmp_path, code):
    other = tmp_path / "other.py"
    other.write_text("theirs")
    before = other.stat()
    assert attempt(pool, f"path = {str(other)!r}; {code}") == "PermissionError"
    assert (other.stat(), other.read_text()) == (before, "theirs")
    assert list(tmp_path.iterdir()) == [other]


@needs("own files only")
def test_a_folder_on_the_path_is_not_readable_for_that(pool, tasks):
    assert attempt(pool, f"open({str(tasks / 'plain.py')!r})") == "PermissionError"


@needs("no network")
@pytest.mark.parametrize("kind", [socket.SOCK_STREAM, socket.SOCK_DGRAM])
def test_a_listener_on_this_machine_hears_nothing(pool, kind):
    with socket.socket(type=kind) as listener:
        listener.bind(("127.0.0.1", 0))
        listener.setblocking(False)
        if kind == socket.SOCK_STREAM:
            listener.listen()
        code = f"s = socket.socket(type={int(kind)}); s.connect({listener.getsockname()})"
        assert attempt(pool, f"import socket; {code}; s.send(b'x')") == "PermissionError"
        with pytest.raises(BlockingIOError):
            listener.accept() if kind == socket.SOCK_STREAM else listener.recv(1)


@needs("no new processes")
@pytest.mark.parametrize(
    "code", ["os.fork()", "import subprocess; subprocess.run([sys.executable, '-V'])"]
)
def test_no_process_can_be_started(pool, code):
    assert attempt(pool, code) == "PermissionError"


def test_a_server_that_dies_is_replaced(pool):
    psutil.Process(ask(pool, "answer = os.getppid()")).kill()
    with pytest.raises(Stopped, match="ended before"):
        ask(pool, "answer = 1")
    assert ask(pool, "answer = 2") == 2


def test_a_task_that_does_not_load_is_our_failure():
    with Pool("absent:run") as pool, pytest.raises(Stopped, match=r"itself failed.*absent"):
        ask(pool, "")


def test_without_fork_each_request_gets_a_fresh_server(tasks):
    (tasks / "forkless.py").write_text("import os\nfrom plain import run\ndel os.fork")
    with Pool("forkless:run") as pool:
        assert len({ask(pool, "answer = os.getpid()") for _ in range(2)}) == 2


def test_a_students_module_in_the_working_folder_never_runs_outside_a_child(
    tasks, tmp_path, monkeypatch
):
    (tmp_path / "random.py").write_text("raise SystemExit")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend("")
    with Pool("plain:run") as pool:
        assert ask(pool, "answer = 1") == 1


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_caller_leaves_no_process_or_folder(tasks, tmp_path, how):
    code = """import signal; signal.signal(signal.SIGINT, signal.default_int_handler)
from gradcheck.audit.child.pool import Pool, Request
with Pool('plain:run') as pool:
    pool.submit(Request('a.py', content='open("up", "w"); import time; time.sleep(99)')).result()"""
    environment = {"PYTHONPATH": str(tasks), "TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", code], env=environment) as caller:
        while not any(tmp_path.glob("*/*/up")):
            assert caller.poll() is None
            time.sleep(0.02)
        family = psutil.Process(caller.pid).children(recursive=True)
        caller.send_signal(how)
    for _ in range(1000):
        if not any(tmp_path.iterdir()):
            break
        time.sleep(0.02)
    assert len(family) == 2
    assert not family[1].is_running()
    assert list(tmp_path.iterdir()) == []
