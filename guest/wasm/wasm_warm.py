"""Every wasm interpreter preloads this first, to speed up its job."""

import sys

# start.py took these out of `sys.modules`. Putting them back here makes the agent count them as preloads,
# so that a program's own file of the same name still wins.
sys.modules.update(vars(sys.modules["_hutch"])["warm_modules"])

# Node compiles each function of the interpreter when it is first called, which a job should not wait for.
exec(
    compile("def f(n):\n    return [f'{i}' for i in range(n) if i + 1 > 0]\nassert f(2)\n", "<warm>", "exec"),
    {},
)
