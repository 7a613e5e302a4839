"""The `pwd` module, which Pyodide is built without."""

from collections import namedtuple

struct_passwd = namedtuple("struct_passwd", "pw_name pw_passwd pw_uid pw_gid pw_gecos pw_dir pw_shell")


def getpwall() -> list[struct_passwd]:
    with open("/etc/passwd") as file:
        rows = [line.rstrip("\n").split(":") for line in file]
    return [struct_passwd(row[0], row[1], int(row[2]), int(row[3]), *row[4:]) for row in rows]


def getpwuid(uid: int, /) -> struct_passwd:
    for entry in getpwall():
        if entry.pw_uid == uid:
            return entry
    raise KeyError(f"getpwuid(): uid not found: {uid}")


def getpwnam(name: str, /) -> struct_passwd:
    for entry in getpwall():
        if entry.pw_name == name:
            return entry
    raise KeyError(f"getpwnam(): name not found: {name!r}")
