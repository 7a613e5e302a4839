"""The guest's part in grading. A run that has a `role` starts here.

Tests and their solution are a pair of runs (src/supervisor/pair.h), each in its own sandbox. The code that
runs beside the solution is no defence, since the solution can change it. The code that runs beside the tests
is one: it treats every message as hostile.

peer.py              passes text to the other run of a pair
link.py              calls across the pair, and the encoding of what they carry
copies.py            the built-in types that cross as copies
rare_values.py       the library types that do
shared.py            keeps the two copies of a list, dict or set alike
proxies.py           what stands for the other side's objects and classes
solution.py          the solution's side
tests.py             the tests' side, and what it believes of the solution
access.py            what the solution may do with the tests' objects
names.py             which of the solution's names the tests see
source.py            finds the tests in their source
script.py            runs them
report.py            tells the host how each test went
with_unittest.py     runs TestCase classes
with_pytest.py       runs pytest
pytest_stand_in/     runs pytest files where pytest is not installed
interactive.py       joins a program's stdin and stdout to an interactor
director/            plans and grades a task for `hutch serve`
"""

from .. import _native, channel, program, values
from . import script, solution

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..program import Program, Steps


def run(job: "Program", request: channel.Record) -> "Steps[None]":
    role = channel.texts(request, "role")[0]
    if role == "solution":
        yield from solution.run(job, request)
    elif role == "tests":
        module = values.decode(request["arguments"][0])
        error = (yield script.run, (job.namespace, request["code"][0], module))[1]
        if error is None:  # all is reported, and the solution's run waits for this one to end
            program.flush_streams()
            _native.exit_fast(0)
        yield from job.fail(error, True)
    elif role == "director":
        from . import director

        error = (yield director.run, (request["arguments"][0],))[1]
        if error is not None:
            yield from job.fail(error, True)
    else:
        from . import interactive

        yield from interactive.run(job, request, is_interactor=role == "interactor")
