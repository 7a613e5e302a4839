"""A snippet that fails is undone."""

import threading

import pytest

from checkpoints.states import value

pytestmark = pytest.mark.needs_namespaces

DAMAGE = "x.append(2); open('f', 'w').write('new'); open('g', 'w'); print('so far')\n"
FATAL = {
    "timeout": ("sum(range(10**10))", {"timeout": 0.2}),
    "crashed": ("import ctypes; ctypes.string_at(0)", {}),
    "memory_limit": ("import time; held = b'x' * (200 << 20); time.sleep(30)", {}),
    "error": ("import os; os._exit(3)", {}),
}
STATE = "import os; [x, open('f').read(), os.listdir()]"


@pytest.fixture
def session(box):
    with box.session(memory="128m") as session:
        value(session, "x = [1]; open('f', 'w').write('old')")
        yield session


@pytest.mark.parametrize("status", FATAL)
@pytest.mark.parametrize("option", ["atomic", pytest.param("recover", marks=pytest.mark.slow)])
def test_what_would_end_the_session_is_undone(session, status, option):
    code, limits = FATAL[status]
    result = session.run(DAMAGE + code, **limits, **{option: True})
    assert (result.status, result.rolled_back, result.session_ended) == (status, True, False)
    assert (result.stdout, result.files) == ("so far\n", {})
    assert "rolled back" in result.to_text().partition("\n")[0]
    assert value(session, STATE) == [[1], "old", ["f"]]


@pytest.mark.slow
@pytest.mark.parametrize("status", FATAL)
def test_without_it_those_end_the_session(session, status):
    code, limits = FATAL[status]
    result = session.run(code, **limits)
    assert (result.status, result.rolled_back, result.session_ended) == (status, False, True)


def test_an_exception_is_undone_only_if_the_snippet_is_atomic(session):
    result = session.run(DAMAGE + "1 / 0", atomic=True)
    assert (result.error.type, result.rolled_back) == ("ZeroDivisionError", True)
    assert "1 / 0" in result.error.traceback
    assert value(session, STATE) == [[1], "old", ["f"]]
    assert not session.run(DAMAGE + "1 / 0", recover=True).rolled_back
    assert value(session, "x") == [1, 2]


def test_success_is_kept_and_a_later_failure_goes_back_only_to_it(session):
    result = session.run(DAMAGE + "x", atomic=True)
    assert (result.value, result.rolled_back, set(result.files)) == ([1, 2], False, {"f", "g"})
    session.write_file("f", "by the host")
    for _ in range(2):
        assert session.run("x.clear(); open('f', 'w'); 1 / 0", atomic=True).rolled_back
    session.exec("echo -n ' and a command' >> f")
    assert session.run("import os; os.abort()", atomic=True).rolled_back
    assert value(session, STATE)[:2] == [[1, 2], "by the host and a command"]


def test_an_interrupt_undoes_it(session):
    result = session.run(
        "x.clear(); print(flush=True); import time; [time.sleep(0.01) for _ in range(6000)]",
        atomic=True,
        on_output=lambda *_: threading.Thread(target=session.interrupt).start(),
    )
    assert (result.error.type, result.rolled_back, value(session, "x")) == ("KeyboardInterrupt", True, [1])


def test_recover_goes_ahead_beside_what_a_checkpoint_would_refuse(session):
    making = """
import socket, subprocess, threading
listener, stop = socket.create_server(("127.0.0.1", 8123)), threading.Event()
child = subprocess.Popen(["sleep", "99"])
thread = threading.Thread(target=lambda: (stop.wait(), x.append("from the thread")))
thread.start()
"""
    value(session, making)
    process = session.start("sleep 98")
    assert (
        value(session, "socket.create_connection(listener.getsockname()).close(); child.poll()", recover=True)
        is None
    )
    assert process.poll() is None
    assert session.run("import os; os.abort()", recover=True).rolled_back
    assert value(session, "stop.set(); thread.join(); x") == [1, "from the thread"]
    assert session.run("listener.accept()").error.type == "OSError"
    assert (process.poll(), session.processes()) == (-9, [])


def test_a_forked_child_keeps_its_memory_through_later_checkpoints(session):
    value(session, "data = bytearray(b'a') * (20 << 20)\ndef count(byte): return data.count(byte)")
    value(session, "import multiprocessing; pool = multiprocessing.get_context('fork').Pool(1)", recover=True)
    for byte in "bcd":
        value(session, f"data = bytearray(b'{byte}') * (20 << 20)", recover=True)
    assert value(session, "pool.apply_async(count, [b'a']).get(60)", recover=True) == 20 << 20


def test_a_session_can_rewrite_all_that_it_holds(session):
    """The earlier copy is the checkpoint's, and does not count towards `memory`."""
    value(session, "data = bytearray(b'a') * (100 << 20)")
    rewriting = "for at in range(0, len(data), 4096): data[at] += 1\ndata[0]"
    assert [value(session, rewriting, atomic=True) for _ in range(3)] == [98, 99, 100]


@pytest.mark.slow
def test_checkpoints_do_not_let_a_session_grow_without_bound(session):
    growing = "import time; x.append(b'x' * (50 << 20)); time.sleep(0.3)"
    results = [session.run(growing, atomic=True) for _ in range(7)]
    assert [each.status for each in results[-2:]] == ["memory_limit"] * 2
    assert all(each.ok or each.rolled_back for each in results)
    assert value(session, "n = len(x) - 1; del x[1:]; n", atomic=True) in (4, 5)
    assert session.run(growing, atomic=True).ok
