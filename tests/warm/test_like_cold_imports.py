"""What a program does before and after an import must have the effect that it has under plain Python."""

import pytest

HANDED_OVER = {
    "a submodule is absent until it is imported": (
        "import urllib, importlib, concurrent, unittest\n"
        "print(hasattr(urllib, 'parse'), hasattr(importlib, 'util'), hasattr(concurrent, 'futures'))\n"
        "print(hasattr(unittest, 'mock'))\nimport unittest.mock\nprint(hasattr(unittest, 'mock'))"
    ),
    "the order of sys.modules": "import dataclasses, json\nprint(list(sys.modules)[len(_at_start) :])",
    "a traceback through a warm module": "import json\njson.loads('{')",
    "a name that is missing": "from collections import nothing",
    "a submodule that is missing": "import json.nothing",
    "a seed": "import random\nrandom.seed(4)\nprint(random.random(), random.sample(range(9), 3))",
    "a warning is shown once": "import re\nfor _ in 'ab': re.compile('[[a]'); re.purge()",
    "logging is not set up": "import logging\nlogging.warning('w')\nlogging.info('i')",
    "logging's clock starts at the import": (
        "import time\ntime.sleep(0.3)\nimport logging\nprint(logging.makeLogRecord({}).relativeCreated < 250)"
    ),
    "threads are counted from one": (
        "import threading\nprint(threading.Thread().name, threading.main_thread().ident == threading.get_ident())"
        "\nprint(threading.main_thread().native_id == threading.get_native_id(), threading.active_count())"
    ),
    "tasks are counted from one": (
        "import asyncio\nasync def f(): print(asyncio.current_task().get_name())\nasyncio.run(f())"
    ),
    "exit handlers keep their order": (
        "import atexit\natexit.register(print, 'first')\nimport logging\n"
        "class H(logging.Handler):\n    def close(self): print('closed')\n"
        "kept = H()\natexit.register(print, 'second')"
    ),
    "a pool's threads are joined at exit": (
        "import concurrent.futures, time\n"
        "concurrent.futures.ThreadPoolExecutor().submit(lambda: (time.sleep(0.1), open('done', 'w').close()))"
    ),
    "imports between other statements": "import threading\nx = 1\nimport logging, random\ny = 2\nimport asyncio",
    "reload": "import importlib, json\nprint(importlib.reload(json) is json, json.dumps([1]))",
    "a second import after removal": "import json\nfirst = json\ndel sys.modules['json']\nimport json\nprint(json is first)",
    "find_spec imports nothing": "import importlib.util\nprint(importlib.util.find_spec('asyncio').origin)",
    "imports from several threads": (
        "import threading\nnames = ['asyncio', 'unittest', 'asyncio', 'sqlite3']\n"
        "threads = [threading.Thread(target=__import__, args=[name]) for name in names]\n"
        "for each in threads: each.start(); each.join()"
    ),
    "an import in a forked child": (
        "import os\nif os.fork() == 0:\n    import decimal\n    print(decimal.Decimal(1) / 3, flush=True)\n"
        "    os._exit(0)\nos.wait()\nimport json"
    ),
    "a child has other random numbers": (
        "import os, random\nread, write = os.pipe()\nif os.fork() == 0:\n"
        "    os.write(write, random.randbytes(16)); os._exit(0)\nprint(os.read(read, 16) != random.randbytes(16))"
    ),
    "TMPDIR is set before the import": "import os\nos.mkdir('t')\nos.environ['TMPDIR'] = 't'\nimport tempfile\nprint(tempfile.gettempdir())",
    "stdout is replaced": (
        "import io\nsys.stdout = caught = io.StringIO()\nimport pprint\npprint.pprint([1])\n"
        "sys.stdout = sys.__stdout__\nprint(caught.getvalue())"
    ),
    "the recursion limit is raised": "sys.setrecursionlimit(10**5)\nimport heapq\nprint(sys.getrecursionlimit())",
    "abstract classes know their registered ones": (
        "import numbers, collections.abc as abc, decimal, array\n"
        "print(isinstance(decimal.Decimal(), numbers.Number), isinstance(array.array('b'), abc.Sequence))"
    ),
}
IMPORTED_FOR_REAL = {
    "a file shadows the module": ("import random\nprint(random.mine)", {"random.py": "mine = 1"}),
    "a file shadows what it imports": ("import tempfile", {"random.py": "mine = 1"}),
    "a file shadows a native module": ("import random", {"math.py": "mine = 1"}),
    "the file is written by the program": (
        "open('bisect.py', 'w').write('mine = 1')\nimport bisect\nprint(bisect.mine)",
        {},
    ),
    "the file is in a folder added to the path": (
        "sys.path.insert(0, 'lib')\nimport statistics\nprint(statistics.mine)",
        {"lib/statistics.py": "mine = 1"},
    ),
    "the file is in a zip": (
        "import zipfile\nwith zipfile.ZipFile('a.zip', 'w') as z: z.writestr('json.py', 'mine = 1')\n"
        "sys.path.insert(0, 'a.zip')\nimport json\nprint(json.mine)",
        {},
    ),
    "the path is emptied": ("sys.path.clear()\nimport json", {}),
    "an accelerator is blocked": ("sys.modules['_heapq'] = None\nimport heapq\nprint(heapq.heappop)", {}),
    "a module is replaced": (
        "sys.modules['keyword'] = fake = type(sys)('keyword')\nfake.iskeyword = lambda name: True\n"
        "import collections\ncollections.namedtuple('A', 'b')",
        {},
    ),
    "a function is patched": (
        "import os\nos.urandom = lambda size: bytes(size)\nimport secrets\nprint(secrets.token_hex(4))",
        {},
    ),
    "a class is patched": (
        "import random\nrandom.SystemRandom.choice = lambda *_: 'mine'\nimport secrets\nprint(secrets.choice('a'))",
        {},
    ),
    "the clock is patched": (
        "import time\ntime.perf_counter = lambda: 7\nimport timeit\nprint(timeit.default_timer())",
        {},
    ),
    "a builtin is patched": (
        "import builtins\nbuiltins.open = lambda *_: 'mine'\nimport tokenize\nprint(tokenize._builtin_open())",
        {},
    ),
    "__import__ is wrapped": (
        "import builtins\nreal = __import__\n"
        "builtins.__import__ = lambda name, *rest, **more: print(name) or real(name, *rest, **more)\nimport json",
        {},
    ),
    "a finder is added": (
        "class Finder:\n    def find_spec(name, *_): print(name)\nsys.meta_path.insert(0, Finder)\nimport json",
        {},
    ),
    "stderr is replaced before a module keeps it": (
        "sys.stdout = kept = open('out', 'w')\nimport calendar, pickle, timeit, unittest.mock\n"
        "sys.stdout = sys.__stdout__\nsys.modules['_json'] = None\nimport json\nprint(json.decoder.c_scanstring)",
        {},
    ),
    "asyncio runs after a real import": (
        "import time\ntime.monotonic = lambda real=time.monotonic: real()\nimport asyncio\n"
        "async def f():\n    task = asyncio.create_task(asyncio.sleep(9)); await asyncio.sleep(0); task.cancel()\n"
        "    try: await task\n    except asyncio.CancelledError: print('cancelled', len(asyncio.all_tasks()))\n"
        "asyncio.run(f())",
        {},
    ),
    "decimal and pickle work after a real import": (
        "import os\nos.getcwd = lambda: '.'\nimport decimal, pickle, numbers, datetime, sqlite3\n"
        "print(pickle.loads(pickle.dumps([decimal.Decimal(2), datetime.date(2000, 1, 2)])))\n"
        "print(isinstance(decimal.Decimal(), numbers.Number), sqlite3.connect(':memory:').execute('select 1').fetchall())",
        {},
    ),
}
# These could tell a template from its work alone, so they are served by the bare one.
NEVER_WARM = {
    "subclasses": "import json\nprint(sorted(each.__name__ for each in ValueError.__subclasses__()))",
    "audit hook": "sys.addaudithook(lambda event, more: event == 'import' and print(more[0]))\nimport json",
}

NUMPY_SUM = (
    "import numpy\nprint(numpy.linalg.inv(numpy.eye(2) * 4).sum(), numpy.random.default_rng(1).random())"
)
FRAME = "import pandas\nprint(pandas.DataFrame({'a': [1, 1, 2], 'b': [1.5, 2, 3]}).groupby('a').sum())"
PLOT = (
    "import matplotlib.pyplot as plt, hashlib\nplt.plot([1, 3, 2]); plt.title('t'); plt.savefig('a.rgba')\n"
    "plt.close()\nprint(hashlib.sha1(open('a.rgba', 'rb').read()).hexdigest(), plt.rcParams['lines.linewidth'])"
)
FIT = (
    "from sklearn.linear_model import LinearRegression\nfrom scipy import stats\n"
    "print(LinearRegression().fit([[0], [1]], [1, 3]).coef_.round(3), stats.norm.cdf(0))"
)
PATCH = "import time\ntime.sleep = print\n"
PACKAGES = {
    "numpy": (NUMPY_SUM, {}, True),
    "a numpy seed": ("import numpy\nnumpy.random.seed(3)\nprint(numpy.random.rand())", {}, True),
    "a numpy warning": ("import numpy\nprint(numpy.array([1]) / 0)", {}, True),
    "pandas": (FRAME, {}, True),
    "a pandas traceback": ("import pandas\npandas.DataFrame()['a']", {}, True),
    "a plot": (PLOT, {}, True),
    "a fit": (FIT, {}, True),
    "sympy": ("import sympy\nprint(sympy.integrate(sympy.Symbol('x') ** 2))", {}, True),
    "seaborn": (f"import seaborn\nseaborn.set_theme()\n{PLOT}", {}, True),
    "warnings are ignored first": (f"import warnings\nwarnings.filterwarnings('ignore')\n{FRAME}", {}, True),
    "a backend is chosen": (f"import matplotlib\nmatplotlib.use('Agg')\n{PLOT}", {}, True),
    "several, between other statements": (
        f"import numpy, json\nx = 1\n{FRAME}\n{PLOT}\nimport seaborn\n{FIT}",
        {},
        True,
    ),
    "a backend set without a check": (
        f"import matplotlib\nmatplotlib.rcParams['backend'] = 'agg'\n{PLOT}",
        {},
        False,
    ),
    "numpy reads a variable": (f"_os.environ['NPY_PROMOTION_STATE'] = 'weak'\n{NUMPY_SUM}", {}, False),
    "matplotlib reads a variable": (
        "_os.environ['MPLBACKEND'] = 'svg'\nimport matplotlib.pyplot\nprint(matplotlib.get_backend())",
        {},
        False,
    ),
    "a matplotlibrc": (PLOT, {"matplotlibrc": "lines.linewidth: 7\n"}, False),
    "a file shadows what numpy imports": (NUMPY_SUM, {"random.py": "mine = 1"}, False),
    "pandas after a patch": (PATCH + FRAME, {}, False),
    "a plot after a patch": (PATCH + PLOT, {}, False),
    "a fit after a patch": (PATCH + FIT, {}, False),
    "pandas after numpy is patched": (f"import numpy\nnumpy.float = float\n{FRAME}", {}, False),
}


@pytest.mark.parametrize("name", HANDED_OVER)
def test_a_module_is_handed_over(standard, name):
    standard.compare(HANDED_OVER[name])
    assert standard.handed_over > 0
    assert standard.refused == 0


@pytest.mark.parametrize("name", IMPORTED_FOR_REAL)
def test_a_module_is_imported_for_real(standard, name):
    standard.compare(*IMPORTED_FOR_REAL[name])
    assert standard.refused > 0


@pytest.mark.parametrize(
    "start",
    [
        "import os\nos.urandom = bytes",
        "import patcher",
        "try:\n    from json import nothing\nexcept ImportError:\n    __import__('os').urandom = bytes",
        "import os\nfor _ in 'ab':\n    import json\n    os.urandom = bytes",
    ],
)
def test_a_patch_among_a_program_s_first_imports_is_seen(standard, start):
    code = f"{start}\nimport secrets\nprint(secrets.token_hex(2))"
    assert standard.box.run(code, files={"patcher.py": "import os; os.urandom = bytes"}).stdout == "0000\n"


def test_a_file_shadows_a_program_s_first_imports(standard):
    assert standard.box.run("import json, secrets", files={"hmac.py": "exit(7)"}).exit_code == 7


@pytest.mark.parametrize("name", NEVER_WARM)
def test_a_program_that_could_tell_gets_the_bare_template(standard, name):
    standard.compare(NEVER_WARM[name])
    assert (standard.handed_over, standard.refused) == (0, 0)


def test_a_run_s_variable_reaches_the_import(standard):
    code = "import time, datetime\nprint(time.tzname, datetime.datetime.fromtimestamp(0))"
    assert "09:00" in standard.compare(code, env={"TZ": "JST-9"})


@pytest.mark.slow
@pytest.mark.parametrize("name", PACKAGES)
def test_packages(scientific, name):
    code, files, is_handed_over = PACKAGES[name]
    scientific.compare(code, files)
    assert (scientific.refused == 0) == is_handed_over
