"""The examples of docs/clients.md that need a framework. A model's second call uses what its first left."""

import re

import scripted
from page import EXAMPLES

WRITE, RUN = "echo 'print(6 * 7)' > /workspace/a.py", "python /workspace/a.py"
PYTHON = [("run_python", {"code": "n = 6"}), ("run_python", {"code": "print(n * 7)"})]
SCRIPTS = {
    "deepagents": (
        scripted.langchain_model,
        [
            ("write_file", {"file_path": "/workspace/a.py", "content": "print(6 * 7)"}),
            ("execute", {"command": RUN}),
        ],
    ),
    "Pydantic AI": (scripted.pydantic_model, [("shell", {"command": each}) for each in (WRITE, RUN)]),
    "Inspect": (scripted.inspect_model, [("bash", {"command": each}) for each in (WRITE, RUN)]),
    "LangChain": (scripted.langchain_model, PYTHON),
    "OpenAI Agents SDK": (scripted.openai_model, PYTHON),
}


def pytest_generate_tests(metafunc):
    metafunc.parametrize("heading", SCRIPTS)  # no decorator, so that it can be called where pytest is absent


def test_example(heading):
    make, calls = SCRIPTS[heading]
    printed = []
    exec(EXAMPLES[heading], {"model": make(*calls), "print": printed.append})
    (answer,) = printed
    assert re.search(r"(^|\n|\\n)42\b", answer), answer
