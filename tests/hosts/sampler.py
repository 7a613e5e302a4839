"""Runs on a host: one bounded program for each layer and limit. Prints the results for the test to judge."""

import json
import os
import socket
import subprocess
import sys
import tempfile

import hutch

_REACH = """
import socket, sys
for attempt in (lambda: open(sys.argv[1]), lambda: socket.create_connection(("127.0.0.1", sys.argv[2]))):
    try:
        attempt().close()
        print("reached")
    except OSError:
        print("refused")
"""
_FORKS = """
import os, time
started = 0
try:
    while started < 40:
        if os.fork() == 0:
            time.sleep(60)
            os._exit(0)
        started += 1
except OSError:
    pass
print(started)
"""
_MEMORY = "import time\nheld = [bytearray(b'x') * 2**20 for _ in range(%d)]\ntime.sleep(%d)"
_SPIN = "import time\nend = time.process_time() + %f\nwhile time.process_time() < end: pass"
_FILL = "with open('big', 'wb') as f:\n    for _ in range(16): f.write(bytes(2**20))"

PROGRAMS = {
    "ordinary": ("import subprocess; open('made', 'w').write('x'); subprocess.run(['echo', '42'])", {}),
    "closed": ("import os; os.mkdir('d'); open('d/a', 'w')\nfor p in 'd/a', 'd', '.': os.chmod(p, 0)", {}),
    "status": ("print(open('/proc/self/status').read())", {}),
    "memory_within": (_MEMORY % (24, 0), {"memory": "64m"}),
    "memory_over": (_MEMORY % (160, 60), {"memory": "64m"}),
    "forks": (_FORKS, {"processes": 8}),
    "cpu_time": (_SPIN % 20, {"cpu_time": 0.3}),
    "cpu_share": (_SPIN % 0.4, {"cpus": 0.2}),
    "timeout": ("import time; time.sleep(60)", {"timeout": 0.3}),
    "disk": (_FILL, {"disk": "4m", "collect": []}),
}


def summarise(result: hutch.Result) -> dict[str, object]:
    return {
        "status": result.status,
        "stdout": result.stdout,
        "stderr": result.stderr,
        "files": sorted(result.files),
        "limits_hit": list(result.limits_hit),
        "layers": list(result.sandbox.layers),
        "wall_ms": result.usage.wall_ms,
        "cpu_ms": result.usage.cpu_ms,
        "peak_memory_bytes": result.usage.peak_memory_bytes,
    }


def _reach_decoys(box: hutch.Sandbox) -> dict[str, object]:
    with tempfile.NamedTemporaryFile() as decoy, socket.create_server(("127.0.0.1", 0)) as listener:
        os.chmod(decoy.name, 0o644)
        args = [decoy.name, str(listener.getsockname()[1])]
        outside = subprocess.check_output([sys.executable, "-S", "-c", _REACH, *args], text=True)
        return {"inside": box.run(_REACH, args=args).stdout, "outside": outside}


def main() -> None:
    with hutch.Sandbox(timeout=120, concurrency=1) as box:
        results = {name: summarise(box.run(code, **options)) for name, (code, options) in PROGRAMS.items()}
        print(json.dumps(results | {"decoys": _reach_decoys(box)}))


if __name__ == "__main__":
    main()
