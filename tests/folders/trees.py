"""Small folders to overlay, and ways to compare them."""

import os
import shutil
import stat
import subprocess

FILES = {
    "README": b"one\ntwo\nthree\n",
    "tool.sh": b"#!/bin/sh\necho hi\n",
    "logo.bin": bytes(range(256)),
    "src/app.py": b"answer = 41\n",
    "src/deep/util.py": b"pass\n",
    "docs/a.txt": b"a\n",
    "docs/b.txt": b"b\n",
    "old/x": b"x\n",
    "plain": b"no final newline",
}

# Every kind of change, and some that are none.
EDITS = r"""
echo 'answer = 42' > src/app.py
printf ', still none' >> plain
printf '\377\000' >> logo.bin
chmod -x tool.sh
rm -r docs; mkdir docs; echo b > docs/b.txt; echo c > docs/c.txt
rm -r old; echo now a file > old
rm README; mkdir README; echo now a folder > README/inside
rm link; ln -s plain link
ln -s /nowhere dangling
mkdir -p new/er; printf 'a\r\nb\r' > 'new/er/with space'; : > new/empty
touch src/deep/util.py
"""
EXPECTED = {
    "README": "removed",
    "README/inside": "added",
    "dangling": "added",
    "docs/a.txt": "removed",
    "docs/c.txt": "added",
    "link": "changed",
    "logo.bin": "changed",
    "new/empty": "added",
    "new/er/with space": "added",
    "old": "added",
    "old/x": "removed",
    "plain": "changed",
    "src/app.py": "changed",
    "tool.sh": "changed",
}


def git(folder, *arguments, **keywords):
    command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.org", *arguments]
    return subprocess.run(command, cwd=folder, check=True, capture_output=True, **keywords).stdout


def make_project(folder):
    for name, content in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    (folder / "tool.sh").chmod(0o755)
    (folder / "link").symlink_to("README")
    git(folder, "init", "--quiet", "--template=")
    git(folder, "add", ".")
    git(folder, "commit", "--quiet", "--message=first")
    return folder


def snapshot(folder):
    """Each path's mode and bytes."""
    found = {}
    for path in folder.rglob("*"):
        mode = path.lstat().st_mode
        content = os.readlink(path) if stat.S_ISLNK(mode) else stat.S_ISREG(mode) and path.read_bytes()
        found[str(path.relative_to(folder))] = (oct(mode), content)
    return found


def copy_of(folder, name):
    return shutil.copytree(folder, folder.with_name(name), symlinks=True)


def edited_outside(folder, script):
    """What the folder should hold once a guest's `script` has been applied."""
    copy = copy_of(folder, "expected")
    subprocess.run(["sh", "-ec", script], cwd=copy, check=True, umask=0o022)
    return snapshot(copy)


def shell(session, script):
    result = session.exec(["sh", "-ec", script])
    assert result.ok, result.stderr
    return result.stdout


def kinds(changes):
    return {change.path: change.kind for change in changes}
