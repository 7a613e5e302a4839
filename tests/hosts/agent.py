"""Runs inside a guest machine: takes one command a line from the second serial port, and answers there."""

import json
import os
import subprocess
import tempfile
import tty


def _run(argv: list[str]) -> dict[str, object]:
    # Files, not pipes: a daemon that the command leaves behind must not hold up the answer.
    with tempfile.TemporaryFile() as out, tempfile.TemporaryFile() as err:
        code = subprocess.call(argv, stdin=subprocess.DEVNULL, stdout=out, stderr=err)
        out.seek(0)
        err.seek(0)
        stdout, stderr = (file.read().decode(errors="replace") for file in (out, err))
    return {"returncode": code, "stdout": stdout, "stderr": stderr}


def main() -> None:
    port = os.open("/dev/ttyS1", os.O_RDWR | os.O_NOCTTY)
    tty.setraw(port)
    with open(port, closefd=False) as requests, open(port, "w") as answers:
        print("{}", file=answers, flush=True)
        for line in requests:
            print(json.dumps(_run(json.loads(line))), file=answers, flush=True)


if __name__ == "__main__":
    main()
