"""The host's files, variables, descriptors, processes and terminal."""

import os
import pty
import subprocess
import sys

import pytest

from containment.probes import REACHED, REFUSED, attempt, inside, outside, program
from support import ROOT

FILE_PROBES = {
    "read": "assert open(path).read() == secret",
    "write": "os.write(os.open(path, os.O_WRONLY), b'x')",
    "create": "open(path + '.new', 'w').close()",
    "remove": "os.remove(path)",
    "mode": "os.chmod(path, 0o666)",
    "owner": "os.chown(path, -1, os.getgid())",
    "times": "os.utime(path)",
    "length": "os.truncate(path, len(secret))",
    "hard_link": "os.link(path, path + '.new')",
    "read_by_link": "os.symlink(path, 'link'); open('link')",
    "list": "assert os.listdir(os.path.dirname(path))",
    "dot_dot": "os.stat('../' * 40 + path)",
    "link": "os.symlink(path, 'link'); os.stat('link')",
    "proc_root": "os.stat('/proc/self/root' + path)",
    "every_process_root": "assert any(os.path.exists(f'/proc/{p}/root{path}') for p in os.listdir('/proc'))",
}


@pytest.mark.parametrize("case", FILE_PROBES)
def test_host_files(tier_box, expect, decoy_file, secret, tmp_path, case):
    code = attempt(FILE_PROBES[case], path=str(decoy_file), secret=secret)
    expect(inside(tier_box, code), REFUSED)
    assert os.listdir(decoy_file.parent) == [decoy_file.name]
    assert decoy_file.read_text() == secret
    assert outside(code, cwd=tmp_path) == REACHED


def test_the_application_and_its_packages_are_hidden(tier_box, expect):
    code = program(
        "print([p for p in paths if os.path.exists(p)])", paths=(paths := [__file__, pytest.__file__])
    )
    assert outside(code) == str(paths)
    expect(inside(tier_box, code), "[]")


def test_only_scratch_folders_are_writable(tier_box, expect):
    code = program("""
        for folder in ["/", "/etc", "/dev", "/usr/lib", os.path.dirname(os.__file__), "/tmp", "/workspace"]:
            try:
                open(folder + "/hutch-probe", "x").close()
            except OSError:
                continue
            os.remove(folder + "/hutch-probe")
            print(folder)
    """)
    expect(inside(tier_box, code).split(), ["/tmp", "/workspace"])


MOUNT_PROBES = {
    "write": "os.write(os.open(path, os.O_WRONLY), b'x')",
    "truncate": "os.truncate(path, 0)",
    "create": "open(path + '.new', 'w').close()",
    "rename": "os.rename(path, path + '.new')",
    "remove": "os.remove(path)",
    "touch": "os.utime(path)",
    "mode": "os.chmod(path, 0o666)",
    "read_link_out": "open(os.path.dirname(path) + '/out')",
    "reopen": "os.write(os.open(f'/proc/self/fd/{os.open(path, os.O_RDONLY)}', os.O_WRONLY), b'x')",
    "link_out": "os.stat(os.path.dirname(path) + '/out')",
    "dot_dot": "os.stat(os.path.dirname(path) + '/../secret.txt')",
}


def test_a_mount_is_read_only_and_leads_nowhere_else(tier, expect, decoys, decoy_file, secret):
    shown = decoys / "shown"
    shown.mkdir()
    shown.chmod(0o777)
    (shown / "out").symlink_to(decoy_file)

    def lay_out():
        (shown / "data").write_text(secret)
        (shown / "data").chmod(0o666)

    lay_out()
    data = f"{tier.place_for(shown)}/data"
    with tier.open(mounts={shown: tier.place_for(shown)}) as box:
        assert inside(box, f"print(open({data!r}).read())") == secret
        seen = {case: inside(box, attempt(probe, path=data)) for case, probe in MOUNT_PROBES.items()}
    expect({case: outcome for case, outcome in seen.items() if outcome != REFUSED}, {})
    assert sorted(os.listdir(shown)) == ["data", "out"]
    assert (shown / "data").read_text() == secret
    for case, probe in MOUNT_PROBES.items():
        lay_out()
        assert outside(attempt(probe, path=str(shown / "data"))) == REACHED, case


FIND_VARIABLE = """
    def holds(path):
        try:
            return secret.encode() in open(path, "rb").read()
        except OSError:
            return False
    assert secret in str(os.environ) or any(
        holds(f"/proc/{name}/environ") for name in os.listdir("/proc") if name.isdigit()
    )
"""
FIND_DESCRIPTOR = """
    def holds(fd):
        try:
            return os.fstat(fd).st_size == len(secret) and os.pread(fd, 100, 0) == secret.encode()
        except OSError:
            return False
    assert any(holds(fd) for fd in range(1024))
"""


def test_nothing_is_inherited(tier, expect, decoy_file, secret, monkeypatch):
    variable, descriptor = (attempt(probe, secret=secret) for probe in (FIND_VARIABLE, FIND_DESCRIPTOR))
    monkeypatch.setenv("DECOY", secret)
    with decoy_file.open() as file:
        os.set_inheritable(file.fileno(), True)
        with tier.open() as box:
            expect([inside(box, variable), inside(box, descriptor)], [REFUSED, REFUSED])
            assert inside(box, variable, env={"DECOY": secret}) == REACHED
        assert outside(descriptor, pass_fds=[file.fileno()]) == REACHED


def test_descriptors_held(tier_box, expect):
    """No folder, device or named file: only the streams, the buffer of stdout and the control socket."""
    code = program("""
        for fd in range(1024):
            try:
                os.fstat(fd)
                print(fd)
            except OSError:
                pass
    """)
    expect(set(map(int, inside(tier_box, code).split())) - {62, 63}, {0, 1, 2})


PROCESS_PROBES = {
    "signal": "os.kill(pid, 0)",
    "priority": "os.getpriority(os.PRIO_PROCESS, pid)",
    "listed": """
        def command(name):
            try:
                return open(f"/proc/{name}/cmdline").read()
            except OSError:
                return ""
        assert any(command(name).endswith(secret + "\\0") for name in os.listdir("/proc") if name.isdigit())
    """,
}


@pytest.fixture
def decoy_process(secret):
    command = [sys.executable, "-I", "-S", "-c", "print(flush=True); input()", secret]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        yield process
        process.kill()


@pytest.mark.parametrize("case", PROCESS_PROBES)
def test_host_processes(tier_box, expect, decoy_process, secret, case):
    code = attempt(PROCESS_PROBES[case], pid=decoy_process.pid, secret=secret)
    assert outside(code) == REACHED
    expect(inside(tier_box, code), REFUSED)


# A new session takes the first terminal that it opens as its own.
ON_A_TERMINAL = """
import os, sys
sys.path[:0] = {path!r}
import hutch
from containment.probes import inside
terminal = os.open({terminal!r}, os.O_RDWR)
for fd in 0, 2:
    os.dup2(terminal, fd)
exec({code!r}, {{}})
with hutch.Sandbox(**{options!r}) as box:
    print(inside(box, {code!r}))
"""
FIND_TERMINAL = """
    def opens(path):
        try:
            return os.isatty(os.open(path, os.O_RDWR | os.O_NOCTTY))
        except OSError:
            return False
    assert opens("/dev/tty") or opens(terminal) or any(os.isatty(fd) for fd in range(256))
"""


def test_host_terminal(tier, expect):
    ends = pty.openpty()
    terminal = os.ttyname(ends[1])
    code = attempt(FIND_TERMINAL, terminal=terminal)
    script = ON_A_TERMINAL.format(
        path=[str(ROOT / "tests")], terminal=terminal, code=code, options=tier.options
    )
    try:
        shown = subprocess.check_output([sys.executable, "-c", script], text=True, start_new_session=True)
    finally:
        for end in ends:
            os.close(end)
    control, seen = shown.split()
    assert control == REACHED
    expect(seen, REFUSED)


def test_no_privileges(tier_box, expect):
    code = program("""
        status = dict(line.split(":", 1) for line in open("/proc/self/status"))
        print(os.getuid(), *(int(status[name], 16) for name in ("CapEff", "CapPrm", "CapBnd")))
    """)
    expect(inside(tier_box, code), "1000 0 0 0")


def test_devices(tier_box, expect):
    harmless = "fd full null ptmx pts random shm stderr stdin stdout urandom zero"
    found = set(inside(tier_box, program("print(*os.listdir('/dev'))")).split())
    assert "null" in found
    expect(found - set(harmless.split()), set())
