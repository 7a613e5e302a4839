"""A snippet's `context`, `restart`, `cwd`, `local_env` and `structured`, through all four clients."""

import pytest

import hutch

LAST = "application/vnd.hutch.last-value"


def test_contexts_have_their_own_variables_and_folder(client):
    where = "import os; os.path.basename(os.getcwd()), globals().get('x'), double(2)"
    with client.session(tools={"double": lambda n: 2 * n}, files={"sub/a": ""}) as session:
        home = session.run(f"x = 1; {where}").value[0]
        assert session.run(where, context="b", cwd="sub").value == ["sub", None, 4]
        pickled = "x = 2\nclass P: pass\nimport pickle; type(pickle.loads(pickle.dumps(P()))) is P"
        assert session.run(pickled, context="b").value is True
        assert [session.run(where, context=name).value for name in (None, "b")] == [
            [home, 1, 4],
            ["sub", 2, 4],
        ]
        assert session.run("x = 3", context="b", cwd="absent").error.type == "FileNotFoundError"
        assert session.run("x", context="b").value == 2
        assert session.run(where, context="b", restart=True).value == [home, None, 4]
        assert [session.run(where, restart=restart).value[1] for restart in (False, True)] == [1, None]
    with pytest.raises(hutch.OptionError, match='no option called "context"'):
        client.run("", context="b")


def test_local_variables_last_for_one_snippet(client):
    code = "import os; [os.environ.get(name) for name in 'AB']"
    with client.session(env={"A": "kept"}) as session:
        assert session.run(code, local_env={"A": "1", "B": "2"}).value == ["1", "2"]
        assert session.run("1 / 0", local_env={"B": "3"}).error.type == "ZeroDivisionError"
        assert session.run(code).value == ["kept", None]


def test_structured_output_marks_the_last_value(client):
    with client.session() as session:
        result = session.run("display('a'); [1, (2,)]", structured=True)
        last = {"text/plain": "[1, (2,)]", "application/json": [1, [2]], LAST: ""}
        assert (result.value, result.outputs) == (None, [{"text/plain": "'a'"}, last])
        assert session.run("[b'x']", structured=True).outputs == [{"text/plain": "[b'x']", LAST: ""}]
        assert LAST in session.run("'x' * 9000", structured=True, output="4k").outputs[0]
        failures = [session.run("1 / 0", structured=each) for each in (True, False)]
        assert [each.stderr for each in failures] == ["", failures[1].error.traceback]
        assert "ZeroDivisionError" in failures[0].error.traceback
        assert session.run("{1}").outputs == [{"text/plain": "{1}"}]
