"""A session's service: the process that performs the operations of src/untrusted/operation.h.

It runs in the cell with the guest's rights, so paths and links mean what they mean to the guest, and the
guest can change or kill it. Like the rest of the agent, it is no security measure.
"""

import os

from .. import _native, folders
from . import files, loop, ports, processes, watchers


def serve(workspace: str, temporary: str) -> None:
    """Standard input is the socket to the supervisor, and standard output is /dev/null."""
    folders.workspace, folders.temporary = workspace, temporary
    _native.name_service()
    socket = os.dup(0)
    for stream in (0, 2):
        os.dup2(1, stream)
    os.closerange(3, socket)
    os.closerange(socket + 1, 1024)
    os.chdir("/")
    service = loop.Loop(socket)
    service.run(
        {
            **files.OPERATIONS,
            **processes.Processes(service).operations(),
            **ports.Ports(service).operations(),
            **watchers.Watchers().operations(),
        }
    )
