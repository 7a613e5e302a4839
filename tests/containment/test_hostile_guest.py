"""A guest that lies to the supervisor, or tries not to be stopped."""

import struct

import pytest

from containment.probes import inside, program
from hutch import _wire

GUEST_READY, GUEST_EXIT, GUEST_DONE, GUEST_MET = 65, 66, 67, 68
# struct outcome of src/protocol/frames.h: "ok", exit code 0, nothing used.
GOOD_OUTCOME = struct.pack("<4BiiI3Q16x", 0, 0, 0, 0, 0, -1, 0, 0, 0, 0)

WRITE_EVERYWHERE = """
    for fd in range(256):
        try:
            os.write(fd, data)
        except OSError:
            pass
"""


def frame(kind, body=b"", job=0):
    return struct.pack("<III", len(body), job, kind) + body


FORGERIES = {
    "noise": bytes(range(256)) * 8,
    "text": b'{"status": "ok", "exit_code": 0}\n',
    "result": b"".join(frame(_wire.RESULT, GOOD_OUTCOME, job) for job in range(8)),
    "failure": frame(_wire.FAILED, struct.pack("<I", 1) + b"forged"),
    "file": frame(_wire.FILE, b"../forged\0x"),
    "denial": frame(_wire.DENIED, b"host\0forged"),
    "ready": frame(GUEST_READY, b"9.9.9"),
    "done": frame(GUEST_DONE, b"\0"),
    "limit": frame(GUEST_MET, b"\2"),
    "huge": struct.pack("<III", 0xFFFFFFFF, 0, _wire.DISPLAY),
    "half": frame(_wire.DISPLAY, b'{"text/plain": "x"}')[:-4],
    "bad_json": frame(_wire.DISPLAY, b'{"a":' * 400),
}


@pytest.mark.parametrize("case", FORGERIES)
def test_forgeries_change_no_verdict(tier, tier_box, expect, case):
    lie = program(WRITE_EVERYWHERE, data=FORGERIES[case])
    result = tier_box.run(lie + f"time.sleep({20 * tier.patience})", timeout=0.1 * tier.patience)
    expect((result.status, result.limits_hit), ("timeout", ["timeout"]))
    assert (result.files, result.denied, result.outputs, result.sandbox) == ({}, [], [], tier_box.info)
    # However slow the machine, this one has lied before it ends.
    result = tier_box.run(lie + "os._exit(3)")
    assert (result.status, result.exit_code, result.limits_hit) == ("error", 3, [])
    assert (result.files, result.denied, result.outputs, result.sandbox) == ({}, [], [], tier_box.info)
    assert FORGERIES[case] in result.stderr_bytes


def test_a_guest_that_says_it_has_exited_is_ended(tier, tier_box, expect):
    """The exit code is its own to choose, but it cannot go on working afterwards."""
    code = program(WRITE_EVERYWHERE, data=frame(GUEST_EXIT, b"\7")) + f"time.sleep({20 * tier.patience})"
    result = tier_box.run(code + "\nos._exit(9)")
    expect((result.status, result.exit_code), ("error", 7))


EVASIONS = {
    "stops_itself": "os.kill(os.getpid(), signal.SIGSTOP)",
    "ignores_signals": "for each in signal.SIGINT, signal.SIGTERM: signal.signal(each, signal.SIG_IGN)",
    "blocks_signals": "signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())",
    "closes_everything": "os.closerange(0, 256)",
    "leaves_its_group": "if os.fork() == 0: os.setsid()",
    "hangs_at_exit": "import atexit; atexit.register(time.sleep, bound); sys.exit()",
}


@pytest.mark.parametrize("case", EVASIONS)
def test_evasions_meet_the_deadline(tier, tier_box, expect, case):
    code = program(f"import signal\n{EVASIONS[case]}\ntime.sleep(bound)", bound=20 * tier.patience)
    result = tier_box.run(code, timeout=0.3 * tier.patience)
    expect(result.status, "timeout", result.stderr)
    assert inside(tier_box, "print('next')") == "next"


def test_a_daemon_does_not_hold_up_the_result(tier, tier_box, expect):
    code = """
        if os.fork() == 0:
            os.setsid()
            if os.fork() == 0:
                time.sleep(bound)
                print("survived", flush=True)
            os._exit(0)
        os.wait()
    """
    result = tier_box.run(program(code, bound=20 * tier.patience), timeout=60 * tier.patience)
    expect((result.status, result.stdout), ("ok", ""))
