"""The script that a guest's interpreter is started on. Its arguments are the modules to preload."""

__import__("_hutch.agent").agent.boot()
