"""Random steps in sessions that are saved, rolled back and forked, against a replay from scratch."""

import random

import pytest

import hutch
from checkpoints.states import STATES, assert_kept, value
from clients.driving import undriven
from support.wheels import conda_python

pytestmark = pytest.mark.needs_namespaces

START = """
import hashlib, itertools, os, random, sqlite3
random.seed(0)
items, blocks, counter = [], {}, itertools.count()
db = sqlite3.connect(":memory:")
db.execute("create table t(x)")
log = open("log", "w+b", 0)
def state():
    paths = [f"{at}/{name}" for at, _, names in os.walk("/workspace") for name in names]
    files = {path: open(path, "rb").read() for path in paths}
    memory = {key: hashlib.md5(block).hexdigest() for key, block in blocks.items()}
    rows = db.execute("select * from t").fetchall()
    return [items, memory, rows, files, log.tell(), os.getcwd(), os.getenv("N"), hash(random.getstate()[1])]
"""
SNIPPETS = [
    "items.append([{n}, next(counter), random.random()])",
    "del items[:{k}]",
    "blocks[{k}] = bytearray(random.randbytes({n} * 500))",
    "blocks.setdefault({k}, bytearray()).extend(bytes([{k}]) * {n} * 700)",
    "for block in blocks.values(): block[:: {n} * 50] = bytes([{k}]) * len(block[:: {n} * 50])",
    "blocks.pop({k}, None);",
    "db.execute('insert into t values ({n})');",
    "log.write(b'{n}');",
    "log.seek({k});",
    "open('f{k}', 'a').write('{n}');",
    "os.path.exists('f{k}') and os.replace('f{k}', 'moved');",
    "os.makedirs('/workspace/d{k}', exist_ok=True); os.chdir('/workspace/d{k}')",
    "os.environ['N'] = '{n}'",
    "items.append(__import__(['decimal', 'bz2', 'ctypes', 'zlib'][{k}]).__name__)",
]
FAILURES = ["1 / 0", "os.abort()", "os._exit(0)"]


def perform(session, step):
    kind, text = step
    if kind == "run":
        value(session, text)
    elif kind == "write":
        session.write_file(text, text * 3)
    else:
        assert session.exec(text).ok


def random_step(chance):
    numbers = {"n": chance.randrange(1, 1000), "k": chance.randrange(4)}
    kind = chance.choices(["run", "write", "exec"], [20, 2, 1])[0]
    texts = {"run": chance.choice(SNIPPETS), "write": "f{k}", "exec": "echo {n} >> f{k}; rm -f moved"}
    return kind, texts[kind].format(**numbers)


def assert_as_replayed(box, session, history):
    with box.session() as replay:
        for step in history:
            perform(replay, step)
        assert value(session, "state()") == value(replay, "state()"), history


def explore(box, seed, count):
    chance = random.Random(seed)
    first = box.session()
    perform(first, ("run", START))
    sessions, points = [(first, [("run", START)])], []
    for _ in range(count):
        session, history = chance.choice(sessions)
        action = chance.choices(
            ["step", "atomic", "undone", "save", "rollback", "fork", "load", "free", "compare"],
            [10, 3, 1, 4, 2, 1, 1, 1, 1],
        )[0]
        step = random_step(chance)
        if action == "step" or (action == "atomic" and step[0] != "run"):
            perform(session, step)
            history.append(step)
        elif action == "atomic":
            value(session, step[1], atomic=True)
            history.append(step)
        elif action == "undone" and step[0] == "run":
            assert session.run(f"{step[1]}\n{chance.choice(FAILURES)}", atomic=True).rolled_back
        elif action == "save":
            points.append((session.checkpoint(), history[:]))
        elif action == "fork":
            sessions.append((session.fork(), history[:]))
        elif action == "compare":
            assert_as_replayed(box, session, history)
        elif action in ("rollback", "load", "free") and points:
            point, saved = points[index := chance.randrange(len(points))]
            if action == "rollback":
                session.rollback(undriven(point))
                history[:] = saved
            elif action == "load":
                sessions.append((box.session(checkpoint=undriven(point)), saved[:]))
            else:
                points.pop(index)[0].close()
        if len(sessions) > 3:
            sessions.pop(chance.randrange(4))[0].close()
    for session, history in sessions:
        assert_as_replayed(box, session, history)
        session.close()
    for point, _ in points:
        point.close()


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=pytest.mark.slow) for n in range(1, 4))])
def test_against_a_replay(box, seed):
    explore(box, seed, 120 if seed == 0 else 300)


@pytest.mark.slow
def test_against_a_replay_through_each_client(client):
    explore(client, 4, 150)


@pytest.mark.slow
@pytest.mark.parametrize(
    "package", [*(f"python=3.{minor}" for minor in (10, 11, 12, 13, 14)), "python-freethreading=3.14"]
)
def test_each_python(package):
    with hutch.Sandbox(python=conda_python(package), timeout=120) as box:
        explore(box, package, 150)
        for state in STATES.values():
            with box.session() as session:
                assert_kept(box, session, **state)
