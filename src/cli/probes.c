#include "cli/probes.h"

#include "base/buffer.h"
#include "protocol/packet.h"

#include <unistd.h>

/* A probe's arguments are the names of the doctor's own namespaces. */
#define PRELUDE                                                                                              \
    "import errno, os, sys\n"                                                                                \
    "status = open('/proc/self/status').read() if os.path.exists('/proc/self/status') else ''\n"             \
    "def own(kind): return os.readlink('/proc/self/ns/' + kind) not in sys.argv\n"                           \
    "def refusal(action, *arguments):\n"                                                                     \
    "    try: action(*arguments)\n"                                                                          \
    "    except OSError as error: return errno.errorcode[error.errno]\n"

/* clang-format off */
const struct probe probes[] = {
    { "sandbox", true, "a program runs", "assert 6 * 7 == 42" },
    { "user_namespace", true, "the guest is not root", "assert own('user') and os.getuid() != 0",
      .needs_namespaces = true },
    { "mount_namespace", true, "the host's files are hidden",
      "assert own('mnt') and not os.path.exists('/etc/shadow')",
      .needs_namespaces = true },
    { "pid_namespace", true, "the host's processes are hidden", "assert own('pid') and os.getpid() == 2",
      .needs_namespaces = true },
    { "ipc_namespace", true, "the host's IPC objects are hidden", "assert own('ipc')",
      .needs_namespaces = true },
    { "uts_namespace", true, "the host's name is hidden", "assert own('uts') and os.uname().nodename == 'hutch'",
      .needs_namespaces = true },
    { "network_namespace", true, "there is only a loopback",
      "assert own('net') and len(open('/proc/net/route').readlines()) <= 1",
      .needs_namespaces = true },
    { "read_only_root", true, "only scratch space is writable",
      "assert all(os.statvfs(p).f_flag & os.ST_RDONLY for p in ('/', '/usr/lib', sys.base_prefix + '/lib'))",
      .needs_namespaces = true },
    { "no_capabilities", true, "the guest has no capabilities", "assert 'CapPrm:\\t' + '0' * 16 in status" },
    { "no_new_privs", true, "the guest can gain no privileges", "assert 'NoNewPrivs:\\t1' in status" },
    { "seccomp", true, "calls off the allow-list are refused",
      "import socket\nassert refusal(socket.socket, socket.AF_NETLINK, socket.SOCK_RAW) == 'EAFNOSUPPORT'" },
    { "rlimits", true, "descriptors are capped", "assert os.sysconf('SC_OPEN_MAX') <= 1024" },
    { "timeout", true, "a run is stopped on time", "import time; time.sleep(5)", "timeout", { "timeout", "50ms" } },
    { "memory", true, "a run is stopped at its memory limit",
      "import time; kept = [b'x' * 2**20 for _ in range(64)]; time.sleep(2)", "memory_limit", { "memory", "32m" } },
    { "landlock", false, "Landlock restricts the guest's files",
      "assert refusal(open, '/proc/self/comm', 'w') == 'EACCES'",
      .fix = "hutch runs without it. It needs Linux 5.19 or later, booted with landlock in lsm=" },
    { "cgroup", false, "memory, processes and CPU are limited exactly", "kept = [b'x' * 2**20 for _ in range(64)]",
      "memory_limit", { "memory", "32m" }, { "require", "cgroup" } },
    { "landlock_isolation", false, "a program runs with no namespace, and cannot reach the host's files or processes",
      "assert refusal(open, '/etc/passwd') == 'EACCES' and refusal(os.kill, os.getppid(), 0) == 'ESRCH'",
      .sandbox_option = { "isolation", "landlock" }, .fix = "it starts, but a program fails in it" },
    { "gvisor", false, "a program runs on gVisor's kernel", "assert 6 * 7 == 42",
      .sandbox_option = { "isolation", "gvisor" }, .fix = "it starts, but a program fails in it" },
    { "microvm", false, "a program runs in a microVM, with KVM", "assert 6 * 7 == 42",
      .sandbox_option = { "isolation", "microvm" }, .fix = "it boots, but a program fails in it",
      .caveat = { "\"emulation\"", "a program runs in a microVM, under emulation: slow, and no security boundary" } },
    { "firecracker", false, "a program runs in a microVM, with Firecracker", "assert 6 * 7 == 42",
      .sandbox_option = { "isolation", "microvm" }, .monitor = "firecracker", .fix = "it boots, but a program fails in it" },
    { "wasm", false, "a program runs in WebAssembly", "assert 6 * 7 == 42",
      .sandbox_option = { "isolation", "wasm" }, .fix = "it starts, but a program fails in it" },
    { NULL },
};
/* clang-format on */

void probe_describe(const struct probe *probe, hutch_job *job)
{
    static const char *const names[] = NAMESPACE_NAMES;
    AUTO_BUFFER struct buffer code = { 0 };
    buffer_printf(&code, "%s%s\n", PRELUDE, probe->code);
    hutch_job_set(job, "code", code.failed ? "raise MemoryError" : code.data);
    if (probe->run_option[0])
        hutch_job_set(job, probe->run_option[0], probe->run_option[1]);
    for (size_t i = 0; i < NS_COUNT; i++) {
        AUTO_BUFFER struct buffer path = { 0 };
        char own[64] = "";
        buffer_printf(&path, "/proc/self/ns/%s", names[i]);
        if (readlink(buffer_text(&path), own, sizeof own - 1) > 0)
            hutch_job_set(job, "arg", own);
    }
}
