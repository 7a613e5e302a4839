"""The script that the wasm tier's interpreter is started on.

Its arguments are the modules to preload. With `--snapshot` it only loads the agent.
"""

import os
import site
import sys

# Start of generated code, from src/protocol/schema.toml. Edit that, and run `make generate`.
GUEST_AGENT = "/hutch/agent"
# End of generated code.

FOLDERS = [f"{GUEST_AGENT}/_hutch/wasm", f"{GUEST_AGENT}/_hutch"]
# These go into the snapshot, so they must not draw random numbers or read the job as they load.
MODULES = ("agent", "errors", "host", "preload", "session", "wasm_platform")
# What printing a traceback needs, and what most programs import. The same holds for these.
WARM_MODULES = ("traceback", "ast", "tokenize", "typing", "json", "math", "string", "heapq")


def read_sources() -> list[bytes]:
    sources = []
    for name in sorted(name for name in sys.modules if name.startswith("_hutch.")):
        try:
            with open(sys.modules[name].__file__ or "", "rb") as file:
                sources.append(file.read())
        except FileNotFoundError:
            sources.append(b"")
    return sources


def load_agent() -> None:
    """Load the agent, unless the snapshot has it already. One from another version of hutch is replaced."""
    if "_hutch" in sys.modules and vars(sys.modules["_hutch"]).get("sources") == read_sources():
        return
    for name in [name for name in sys.modules if name.partition(".")[0] == "_hutch"]:
        del sys.modules[name]
    sys.path.insert(0, GUEST_AGENT)
    package = __import__("_hutch")
    sys.path.remove(GUEST_AGENT)
    # This folder comes first, so that its `_native` replaces the native helper.
    package.__path__[:] = FOLDERS
    __import__("_hutch", fromlist=MODULES)
    vars(package)["sources"] = read_sources()


def load_warm_modules() -> dict[str, object]:
    before = set(sys.modules)
    for name in WARM_MODULES:
        __import__(name)
    return {name: sys.modules.pop(name) for name in set(sys.modules) - before}


def start() -> None:
    package = sys.modules["_hutch"]
    os.reload_environ()  # type: ignore[attr-defined, unused-ignore]
    package.wasm_platform.install()
    for folder in site.getsitepackages():
        site.addsitedir(folder)
    vars(package).setdefault("warm_modules", {})
    sys.argv.insert(1, "_hutch.wasm_warm")
    vars(sys)["_steps"] = package.agent._main_steps().send


sys.path_importer_cache.clear()
load_agent()
if sys.argv[1:] == ["--snapshot"]:
    vars(sys.modules["_hutch"])["warm_modules"] = load_warm_modules()
else:
    start()
