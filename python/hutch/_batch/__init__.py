"""Tasks and their grading: `grade`, `map`, `hutch batch`, `hutch.ray` and `POST /v1/grade` all come here.

fields.py, task.py, compare.py, judges.py and suite.py do no I/O. `hutch serve` runs the same files in a
sandbox; see guest/grading/director. So they import nothing of hutch's that is not linked there.
"""

from .grade import grade
from .ordered import map_tasks, map_tasks_async

__all__ = ["grade", "map_tasks", "map_tasks_async"]
