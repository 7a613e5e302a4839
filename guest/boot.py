"""The script that a guest's interpreter is started on. Its arguments are the modules to preload."""

# The agent makes no garbage as it loads, and turns this back on.
__import__("gc").disable()
__import__("_hutch.agent").agent.boot()
