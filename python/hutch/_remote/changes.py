"""Turn a server's list of changes back into the record that a supervisor sends."""

import base64
import json
import stat

from .. import _wire

_KINDS = {"file": stat.S_IFREG, "link": stat.S_IFLNK}


def record_of(body: bytes) -> bytes:
    record: _wire.Parts = []
    for change in json.loads(body)["changes"]:
        exact = change.get("path_base64")
        _wire.add_field(record, "overlay", change["overlay"].encode())
        _wire.add_field(record, "path", base64.b64decode(exact) if exact else change["path"].encode())
        for side in filter(change.get, ("old", "new")):
            version = change[side]
            _wire.add_field(record, f"{side}_mode", b"%d" % (_KINDS[version["kind"]] | version["mode"]))
            if version["data_base64"] is not None:
                _wire.add_field(record, side, base64.b64decode(version["data_base64"]))
    return b"".join(record)
