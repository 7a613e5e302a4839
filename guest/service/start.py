"""The script that starts the service. Its arguments are the working and the temporary folder."""

import posix
import sys

# The parent exits, so that the service is no child of the session's interpreter, and snippets never meet it.
if service := posix.fork():
    # If the service left only after this exit, old gVisor would count the interpreter's group as orphaned.
    posix.setpgid(service, 0)
    posix._exit(0)
# Not setsid(): a process group with no parent in its session is orphaned, and may get SIGHUP while paused.
posix.setpgid(0, 0)
sys.path.append(__file__.rsplit("/", 3)[0])
__import__("_hutch.service").service.serve(*sys.argv[1:])
