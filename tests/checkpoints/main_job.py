"""The kinds of state that depend most on the processor and the kernel. Other hosts run this as a script."""

from states import STATES, assert_kept

import hutch

with hutch.Sandbox(timeout="10m") as box:
    for name in (
        "event-loop",
        "discarded-and-grown-memory-is-zero",
        "sqlite-with-a-log-and-an-open-transaction",
    ):
        with box.session() as session:
            assert_kept(box, session, **STATES[name])
    with box.session(memory="64m") as session:
        session.run("x = 1")
        result = session.run("import time; x = b'x' * (100 << 20); time.sleep(60)", atomic=True)
        print(result.status, result.rolled_back, session.run("x").value)
