"""Many tasks: `Sandbox.map`, `hutch batch` and `hutch.ray` are written once, here."""

from .ordered import map_tasks, map_tasks_async

__all__ = ["map_tasks", "map_tasks_async"]
