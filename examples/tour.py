"""One program that works, and a few that are stopped. Each hog would also stop by itself."""

import tempfile
import time

import hutch


def show(box: hutch.Sandbox, title: str, code: str) -> None:
    start = time.perf_counter()
    result = box.run(code)
    elapsed_ms = (time.perf_counter() - start) * 1000
    detail = f"{result.error.type}: {result.error.message}" if result.error else result.stdout[:40].strip()
    print(f"{title:26} {result.status:13} {elapsed_ms:7.1f} ms  {detail}")


with (
    hutch.Sandbox(isolation="auto", timeout=0.5, memory="64m", processes=8, output="1k") as box,
    tempfile.NamedTemporaryFile() as secret,
):
    show(box, "does its work", "print(sum(n * n for n in range(100)))")
    show(box, "reads a file of the host", f"open({secret.name!r})")
    show(box, "writes to the system", "import os; open(os.__file__, 'a')")
    show(box, "loops", "import time\nwhile time.process_time() < 5: pass")
    show(box, "eats memory", "import time; kept = [b'x' * 2**20 for _ in range(200)]; time.sleep(1)")
    show(
        box, "forks", "import os, time\nfor _ in range(20):\n    if not os.fork(): time.sleep(1); os._exit(0)"
    )
    show(box, "floods its output", "print('spam ' * 10_000)")
    print(f"\nPython {box.info.python}, under {box.info.isolation} isolation: {', '.join(box.info.layers)}")
    for notice in box.info.notices:
        print(f"Note: {notice}")
