# Generated from src/options/table.toml. Edit that, and run `make generate`.
"""The types of the options' keywords, in one class for each `scope` of the table."""

import os
from collections.abc import Mapping, Sequence
from datetime import timedelta
from typing import Any, TypedDict

Duration = float | str | timedelta
Size = int | str
StrPath = str | os.PathLike[str]

LIST_OPTIONS = (
    "env",
    "preload",
    "mounts",
    "overlays",
    "writable",
    "allow_hosts",
    "require",
)


class SnippetScope(TypedDict, total=False):
    timeout: Duration | None
    cpu_time: Duration | None
    cpus: float | None
    output: Size | None
    tool_calls: int | None
    tool_size: Size | None
    env: Mapping[str, str] | None


class RunScope(TypedDict, total=False):
    memory: Size | None
    processes: int | None
    disk: Size | None


class SessionScope(TypedDict, total=False):
    idle_timeout: Duration | None
    lifetime: Duration | None


class SandboxScope(TypedDict, total=False):
    isolation: str | None
    image: StrPath | None
    python: StrPath | None
    site_packages: bool | None
    install: bool | None
    rootfs: StrPath | None
    preload: Sequence[str] | None
    warm: bool | None
    mounts: Mapping[Any, str] | Sequence[str] | None
    overlays: Mapping[Any, str] | Sequence[str] | None
    workdir: StrPath | None
    writable: Sequence[str] | None
    allow_hosts: Sequence[str] | None
    network_connections: int | None
    network_bytes: Size | None
    concurrency: int | None
    total_memory: Size | None
    total_processes: int | None
    checkpoint_memory: Size | None
    cgroup_parent: StrPath | None
    move_caller: bool | None
    fresh: bool | None
    require: Sequence[str] | None
    monitor: str | None
    emulate: bool | None
    explain: bool | None
