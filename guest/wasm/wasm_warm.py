"""The first preload of every instance: what makes its first job quick."""

import sys

# start.py kept these out of sight, so the agent counts them as preloads, which a program's files hide.
sys.modules.update(vars(sys.modules["_hutch"])["warm_modules"])

# Node compiles each function of the interpreter when it is first called, which a job should not wait for.
exec(
    compile("def f(n):\n    return [f'{i}' for i in range(n) if i + 1 > 0]\nassert f(2)\n", "<warm>", "exec"),
    {},
)
