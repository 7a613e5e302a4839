"""The script that a guest's interpreter is started on. Its arguments are the modules to preload."""


def _boot() -> None:
    del globals()["_boot"]  # these globals are copied to make the program's `__main__`
    gc = __import__("_hutch").gc
    was_enabled = gc.isenabled()
    gc.disable()  # loading the agent makes no garbage, so collecting would only waste time
    agent = __import__("_hutch.agent").agent
    gc.freeze()
    if was_enabled:
        gc.enable()
    agent.boot()


_boot()
