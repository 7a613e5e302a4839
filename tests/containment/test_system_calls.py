"""Each family of refused calls, with arguments that would do nothing if the call went through."""

import ctypes
import platform
import signal
import socket

import pytest

import hutch
from containment.probes import inside, outside, program, said

BAD_ADDRESS, BAD = 1, -1
# A thread without shared signal handlers is invalid, so no clone with this flag can succeed.
INVALID_CLONE = 0x10000
NAMESPACES = (0x20000, 0x2000000, 0x4000000, 0x8000000, 0x10000000, 0x20000000, 0x40000000)
CLONE_PARENT, TIOCSTI, TIOCSETD, FS_IOC_GETFLAGS = 0x8000, 0x5412, 0x5423, 0x80086601
F_SETLEASE, F_NOTIFY, TCP_ULP, PR_GET_KEEPCAPS, PR_SET_SECCOMP = 1024, 1026, 31, 7, 22
F_SETDELEG = 1040
ATTACH_FILTER = (26, 51)
HIGH_BITS = 1 << 32

# For each family: the error that it gets, and its calls. Arguments that are left out are zero.
FAMILIES = {
    "namespaces": (
        "EPERM",
        [
            ("unshare", 0),
            ("unshare", 0x02000000),  # the one kind of namespace that a template may make
            ("setns", BAD),
            *(("clone", INVALID_CLONE | flag) for flag in (*NAMESPACES, CLONE_PARENT)),
        ],
    ),
    "mounts": (
        "EPERM",
        [
            ("mount", BAD_ADDRESS, BAD_ADDRESS, BAD_ADDRESS),
            ("umount2", BAD_ADDRESS, BAD),
            ("chroot", BAD_ADDRESS),
            ("pivot_root", BAD_ADDRESS, BAD_ADDRESS),
            ("fsopen", BAD_ADDRESS, BAD),
            ("open_tree", BAD, BAD_ADDRESS, BAD),
            ("move_mount", BAD, BAD_ADDRESS, BAD, BAD_ADDRESS, BAD),
            ("mount_setattr", BAD, BAD_ADDRESS, BAD),
        ],
    ),
    "file_handles": (
        "EPERM",
        [("name_to_handle_at", BAD, BAD_ADDRESS, 0, 0, BAD), ("open_by_handle_at", BAD)],
    ),
    "other_processes": (
        "EPERM",
        [
            ("ptrace", 2, 0),
            ("process_vm_readv", 0, 0, 0, 0, 0, BAD),
            ("process_vm_writev", 0, 0, 0, 0, 0, BAD),
            ("pidfd_getfd", BAD, BAD, BAD),
            ("process_madvise", BAD, 0, 0, 0, BAD),
            ("kcmp", 0, 0, BAD),
        ],
    ),
    "keyrings": ("EPERM", [("keyctl", BAD), ("add_key", BAD_ADDRESS), ("request_key", BAD_ADDRESS)]),
    "kernel_programs": (
        "EPERM",
        [
            ("bpf", BAD),
            ("perf_event_open", BAD_ADDRESS, 0, 0, 0, BAD),
            ("userfaultfd", BAD),
            ("personality", 0xFFFFFFFF),
            ("vmsplice", BAD),
            ("seccomp", BAD),
        ],
    ),
    "the_machine": (
        "EPERM",
        [
            ("adjtimex", BAD_ADDRESS),
            ("clock_settime", 1000, BAD_ADDRESS),
            ("settimeofday", BAD_ADDRESS),
            ("finit_module", BAD, BAD_ADDRESS, BAD),
            ("delete_module", BAD_ADDRESS),
            ("swapon", BAD_ADDRESS, BAD),
            ("syslog", BAD),
            ("sethostname", BAD_ADDRESS, BAD),
        ],
    ),
    "unfilterable": (
        "ENOSYS",
        [("clone3", 0), ("io_uring_setup", 0), ("io_uring_enter", BAD), ("io_setup", 0)],
    ),
    "shared_quotas": (
        "ENOSYS",
        [
            ("inotify_init1", BAD),
            ("shmdt", BAD_ADDRESS),
            ("semop", BAD),
            ("msgsnd", BAD),
            ("mq_open", BAD_ADDRESS),
        ],
    ),
    "stalling_the_host": ("ENOSYS", [("syncfs", BAD), ("move_pages", 0, 0, 0, 0, 0, BAD), ("mincore", 1)]),
    "ioctls": (
        "ENOTTY",
        [("ioctl", BAD, each) for each in (TIOCSTI, TIOCSTI | HIGH_BITS, TIOCSETD, FS_IOC_GETFLAGS)],
    ),
    "leases": (
        "EINVAL",
        [("fcntl", BAD, each) for each in (F_SETLEASE, F_SETLEASE | HIGH_BITS, F_NOTIFY, F_SETDELEG)],
    ),
    "prctls": ("EINVAL", [("prctl", PR_GET_KEEPCAPS), ("prctl", PR_SET_SECCOMP, 2, BAD_ADDRESS)]),
    "kernel_tls": ("ENOPROTOOPT", [("setsockopt", BAD, socket.IPPROTO_TCP, TCP_ULP)]),
    "packet_filters": (
        "ENOPROTOOPT",
        [("setsockopt", BAD, socket.SOL_SOCKET, each) for each in ATTACH_FILTER],
    ),
    # Unknown flags in the type are rejected before the family is looked up, so no module is loaded.
    "socket_families": (
        "EAFNOSUPPORT",
        [
            ("socket", family, kind | 0x100, protocol)
            for family, kind, protocol in [
                (socket.AF_NETLINK, socket.SOCK_RAW, 0),
                (socket.AF_NETLINK | HIGH_BITS, socket.SOCK_RAW, 0),
                (socket.AF_PACKET, socket.SOCK_RAW, 0),
                (socket.AF_VSOCK, socket.SOCK_STREAM, 0),
                (socket.AF_ALG, socket.SOCK_SEQPACKET, 0),
                (socket.AF_INET, socket.SOCK_RAW, socket.IPPROTO_ICMP),
                (socket.AF_INET, socket.SOCK_DGRAM, socket.IPPROTO_ICMP),
                (socket.AF_INET6, socket.SOCK_STREAM, socket.IPPROTO_SCTP),
            ]
        ],
    ),
}

CALL_EACH = """
    import ctypes, errno
    libc = ctypes.CDLL(None, use_errno=True)
    for call in calls:
        failed = libc.syscall(*map(ctypes.c_long, (*call, 0, 0, 0, 0, 0, 0)[:7])) < 0
        print(errno.errorcode[ctypes.get_errno()] if failed else "done")
"""


def call_each(calls):
    number_of = ctypes.CDLL("libseccomp.so.2").seccomp_syscall_resolve_name
    numbered = [(number_of(name.encode()), *map(int, arguments)) for name, *arguments in calls]
    assert all(call[0] >= 0 for call in numbered)
    return program(CALL_EACH, calls=numbered)


@pytest.mark.parametrize("case", FAMILIES)
def test_system_calls(tier_box, expect, case):
    refusal, calls = FAMILIES[case]
    code = call_each(calls)
    control = outside(code).split()
    # The host may itself refuse some of a family, as it does to an ordinary user.
    assert len(control) == len(calls) and set(control) != {refusal}
    seen = inside(tier_box, code).split()
    expect(set(seen), {refusal}, list(zip(calls, seen, strict=False)))


def test_what_sampling_cannot_count_is_refused():
    # No clone can have both of these flags with one address, so none is made.
    pidfd_and_parent_tid = 0x1000 | 0x100000
    vm, thread, unshare, set_pipe_size = 0x100, 0x10000, 2, 1031
    calls = {
        ("clone", thread): "EPERM",
        ("clone", vm | pidfd_and_parent_tid): "EPERM",
        ("close_range", 1000, 1000, unshare): "EINVAL",
        ("sendfile", BAD, BAD, BAD_ADDRESS): "EINVAL",
        ("memfd_create", BAD_ADDRESS): "ENOSYS",
        ("fcntl", BAD, set_pipe_size): "EINVAL",
    }
    code = call_each(calls)
    assert all(seen != refusal for seen, refusal in zip(outside(code).split(), calls.values(), strict=True))
    with hutch.Sandbox(cgroup_parent="none") as box:
        assert inside(box, code).split() == list(calls.values())


def test_an_allowed_call_goes_through(tier_box, expect):
    expect(inside(tier_box, call_each([("getpid",), ("close", BAD)])).split(), ["done", "EBADF"])


# Each asks for its own process id: mov eax, NUMBER; the instruction that calls; ret.
GETPID = {"native": "b827000000 0f05 c3", "i386": "b814000000 cd80 c3", "x32": "b827000040 0f05 c3"}
RUN_MACHINE_CODE = """
    import ctypes, mmap
    page = mmap.mmap(-1, 4096, mmap.MAP_PRIVATE, mmap.PROT_READ | mmap.PROT_WRITE | mmap.PROT_EXEC)
    page.write(bytes.fromhex(machine_code))
    print(ctypes.CFUNCTYPE(ctypes.c_int)(ctypes.addressof(ctypes.c_char.from_buffer(page)))() == os.getpid())
"""

if platform.machine() == "x86_64":

    def test_foreign_calling_conventions(tier_box):
        """Most kernels have no x32 calls, and refuse them as the filter does. Only the others test that."""
        programs = {name: program(RUN_MACHINE_CODE, machine_code=GETPID[name]) for name in GETPID}
        # A kernel with no 32-bit support answers with SIGSEGV before any filter is asked.
        assert outside(programs["i386"]) in {"True", f"exit {-signal.SIGSEGV}: "}
        assert (inside(tier_box, programs["native"]), inside(tier_box, programs["x32"])) == ("True", "False")
        i386 = tier_box.run(programs["i386"])
        assert said(i386) == "False" or i386.signal == signal.SIGSEGV
