"""A search over candidate steps. Each is tried in a fork of the live session, and the best fork goes on."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import hutch

SET_UP = """
import sqlite3
db = sqlite3.connect(":memory:")
db.execute("create table people (email)")
emails = [" Ann@x.org", "ann@x.org", "BOB@x.org ", "bob(at)x.org", "", "cy@x.org"]
db.executemany("insert into people values (?)", zip(emails))

def score():
    found = [email for (email,) in db.execute("select email from people")]
    return 2 * len(set(found) & {"ann@x.org", "bob@x.org", "cy@x.org"}) - len(found) - len(set(found))
"""
# A model would propose these. Some help, some destroy the data, and one crashes the interpreter.
CANDIDATES = [
    "db.execute('update people set email = lower(trim(email))')",
    "db.execute(\"update people set email = replace(email, '(at)', '@')\")",
    "db.execute('delete from people where rowid not in (select min(rowid) from people group by email)')",
    "db.execute(\"delete from people where email = ''\")",
    "db.execute('drop table people')",
    "import ctypes; ctypes.string_at(0)",
]


def try_step(session: hutch.Session, step: str) -> tuple[float, str, hutch.Session]:
    fork = session.fork()
    result = fork.run(f"{step}\nscore()", timeout=5)
    return result.value if result.ok else float("-inf"), step, fork


with hutch.Sandbox() as box, ThreadPoolExecutor() as threads:
    session = box.session()
    best = session.run(f"{SET_UP}\nscore()").value
    while True:
        tried = list(threads.map(partial(try_step, session), CANDIDATES))
        score, step, winner = max(tried, key=lambda each: each[0])
        if score <= best:
            break
        print(f"{score:3} {step}")
        for other in [session, *(fork for _, _, fork in tried if fork is not winner)]:
            other.close()
        session, best = winner, score
    print(session.run("sorted(email for (email,) in db.execute('select email from people'))").value)
