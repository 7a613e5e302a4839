"""An agent's work on a repository: search, edit, test, and apply the diff. Only the last step touches it.

The project is inflection 0.5.1, whose `camelize("", False)` raises IndexError.

    pip download --no-deps --no-binary inflection inflection==0.5.1 && tar xf inflection-0.5.1.tar.gz
    hutch image build dev pytest
    python examples/fix_a_bug.py inflection-0.5.1
"""

import sys

import hutch

PYTEST = "pytest -q -p no:cacheprovider"
NEW_TEST = """

def test_camelize_takes_an_empty_string():
    assert '' == inflection.camelize('', False)
"""


def run_tests(session: hutch.Session, stage: str) -> bool:
    result = session.exec(PYTEST, timeout=120)
    print(f"{stage}: {result.stdout.splitlines()[-1]}")
    return result.ok


def main(project: str) -> None:
    with hutch.Sandbox(image="dev", overlays={project: "/workspace"}) as box, box.session() as session:
        session.write_file("test_inflection.py", NEW_TEST, append=True)
        if run_tests(session, "with a test for the bug"):
            sys.exit("the bug is not there")

        path = session.exec(["grep", "-rlF", "--include=*.py", "string[0].lower()", "."]).stdout.strip()
        session.write_file(path, session.read_file(path).replace(b"string[0].lower()", b"string[:1].lower()"))
        if not run_tests(session, "with the fix"):
            sys.exit("the fix does not work, so the project is left as it was")
        changes = session.changes()

    print(changes.diff())
    changes.apply()


if __name__ == "__main__":
    main(sys.argv[1])
