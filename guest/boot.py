"""The script that a guest's interpreter is started on. Its arguments are the modules to preload."""


def _boot() -> None:
    del globals()["_boot"]  # what is left here is the model for a program's `__main__`
    gc = __import__("_hutch").gc
    was_enabled = gc.isenabled()
    gc.disable()  # the agent makes no garbage as it loads
    agent = __import__("_hutch.agent").agent
    gc.freeze()
    if was_enabled:
        gc.enable()
    agent.boot()


_boot()
