"""hutch's agent inside a guest, where it is the package `_hutch`.

The guest owns all of this, so none of it is a defence. Until a program needs more, it imports only what
every interpreter has loaded at start-up: that keeps cells small, and leaves a program's own json.py alone.
"""
