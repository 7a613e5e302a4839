"""Packages that a session asks for. Every index here is a folder, or a server on loopback."""

import asyncio
import hashlib
import os
import subprocess
import threading
import zipfile
from datetime import date
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters
from packaging.specifiers import Specifier

import hutch
from hutch import _install, image
from hutch.image import _stand_ins
from hutch.image._watch import Watch
from support import HUTCH, cli
from support.images import CRITICAL, QuietFiles, export, record, serve, wheel

# Calls the host as a hostile guest can, with none of the agent's checks.
ASK = "ask = __import__('_hutch.user_site', fromlist=['host_tool']).host_tool\n"


@pytest.fixture
def index(wheels):
    wheel(wheels, "leaf", "1.0")
    wheel(wheels, "leaf", "2.0", {"leaf/__init__.py": "VERSION = '2.0'"})
    wheel(wheels, "bonus", "1.0")
    files = {"tool.py": "import leaf\ndef main(): print('leaf', leaf.VERSION)"}
    wheel(wheels, "tool", "1.0", files, ["leaf", "bonus; extra == 'more'"], "tool = tool:main")
    return wheels


@pytest.fixture
def session(index):
    with hutch.Sandbox(install=True) as box, box.session() as opened:
        yield opened


def test_packages_reach_snippets_and_commands(session):
    assert "%pip install" in session.run("import tool").stderr
    assert session.install("tool") == {"leaf": "2.0", "tool": "1.0"}
    result = session.run(
        "import tool; tool.main()\n!tool\n!PYTHONPATH=. python -c 'import tool; tool.main()'"
    )
    assert (result.stdout, result.files) == ("leaf 2.0\n" * 3, {})
    assert session.exec("tool && python -c 'import tool; tool.main()'").stdout == "leaf 2.0\n" * 2
    assert session.install("Tool", "leaf>1") == {}
    assert session.install("tool[more]") == {"bonus": "1.0"}
    assert session.run("%pip freeze").stdout == "bonus==1.0\nleaf==2.0\ntool==1.0\n"
    assert "Requires: leaf\n" in session.run("!pip show tool").stdout


@pytest.mark.slow
@pytest.mark.needs_namespaces
def test_packages_go_with_a_checkpoint(session):
    before = session.checkpoint()
    session.install("leaf==1.0")
    with session.fork() as fork:
        assert fork.install("tool") == {"tool": "1.0"}
    assert session.run("%pip freeze").stdout == "leaf==1.0\n"
    session.rollback(before)
    assert session.install("leaf") == {"leaf": "2.0"}
    assert session.run("import leaf; leaf.VERSION").value == "2.0"


def test_pip_in_a_command_says_what_to_do(session):
    for result in (session.exec("pip install leaf"), session.run("!true && pip3 install leaf")):
        assert "%pip install" in result.stderr
    assert "only install, list" in session.run("!pip uninstall leaf").error.message


@pytest.mark.slow
def test_each_session_has_its_own(index, home):
    with (
        hutch.Sandbox(install=True) as box,
        box.session() as first,
        box.session(tools={"one": lambda: 1}) as second,
    ):
        first.install("leaf")
        assert (
            second.run("import leaf").error.type == box.run("import leaf").error.type == "ModuleNotFoundError"
        )
        assert second.run("%pip install -q leaf==1.0\nimport leaf\nleaf.VERSION, one()").value == ["1.0", 1]
        assert first.run("[name for name in globals() if 'install' in name]").value == []
    assert list((home / "cache").iterdir()) == []


@pytest.mark.slow
def test_the_ways_of_typing_it(index, home):
    export(home / "advisories/osv.zip", record("X-1", "other"))
    ways = {
        "%pip install -U --no-cache-dir 'leaf<2'  # why": "Successfully installed leaf-1.0\n",
        "!pip install -q leaf>=1.5 && echo a; echo b": "a\nb\n",
        "import sys\n!{sys.executable} -m pip install leaf 2>&1 | grep -o lea.*": "leaf-2.0\n",
        "!uv pip install leaf > /dev/null": "",
        "pip install leaf": "Successfully installed leaf-2.0\n",
        "%%bash\n# first\npip3 install -qq leaf\necho done": "done\n",
        "%%capture\n!pip install leaf": "",
        "open('r.txt', 'w').write('# pins\\nleaf == 1.0\\n')\n%pip install -q -r r.txt": "",
    }
    with hutch.Sandbox(install=True) as box:
        for code, stdout in ways.items():
            with box.session() as session:
                result = session.run(code)
                assert (result.stdout, result.stderr) == (stdout, ""), code
                assert session.run("import leaf").ok, code


@pytest.mark.slow
def test_a_session_may_change_the_version_of_its_own(session):
    session.install("tool")
    result = session.run("import leaf\n%pip install leaf==1.0\n!tool\n%pip freeze")
    assert "leaf was imported already" in result.stdout
    assert result.stdout.endswith("leaf 1.0\nleaf==1.0\ntool==1.0\n")


def test_no_code_of_a_package_runs_on_the_host(session, index, tmp_path):
    path = str(tmp_path)
    code = f"import os, sys; sys.ran = True; os.access({path!r}, os.W_OK) and os.mkdir({path!r} + '/ran')\n"
    wheel(index, "eager", "1.0", {"eager.pth": code, "sitecustomize.py": code})
    with zipfile.ZipFile(index / "source-1.0.zip", "w") as archive:
        archive.writestr("source-1.0/setup.py", code)
    session.install("eager")
    assert session.run("import sys; sys.ran").value is True
    with pytest.raises(hutch.InstallError, match="wheels"):
        session.install("source")
    assert not (tmp_path / "ran").exists()


@pytest.mark.slow
def test_the_image_keeps_its_versions_even_if_the_index_has_lost_them(index):
    image.build("old", ["leaf==1.0"])
    (index / "leaf-1.0-py3-none-any.whl").unlink()
    wheel(index, "picky", "1.0", requires=["leaf>=2"])
    with hutch.Sandbox(image="old", install=True) as box, box.session() as session:
        image.build("old", ["bonus"])  # an open Sandbox keeps the image that it started with
        assert session.install("tool") == {"tool": "1.0"}
        assert session.run("!tool\n!python -c 'import tool; tool.main()'").stdout == "leaf 1.0\n" * 2
        with pytest.raises(hutch.InstallError, match=r"the sandbox has leaf 1\.0"):
            session.install("leaf==2.0")
        with pytest.raises(hutch.InstallError, match=r"leaf>=2"):
            session.install("picky")


@pytest.mark.slow
def test_the_policy_advisories_and_index_are_those_of_the_build(index, tmp_path):
    private = tmp_path / "private"
    for name in ("flawed", "waived", "banned"):
        wheel(private, name, "1.0")
    wheel(private, "carrier", "1.0", requires=["banned"])
    db = export(
        tmp_path / "osv.zip",
        *(record(f"X-{name}", name, "2", cvss=CRITICAL) for name in ("flawed", "waived")),
    )
    waiver = image.Waiver(id="X-waived", reason="harmless", expires=date(2999, 1, 1))
    policy = image.Policy(deny=["ban*"], enforce=["python"], waivers=[waiver])
    image.build("strict", ["leaf"], policy=policy, db=db, find_links="private")
    assert image.verify("strict") == []
    os.chdir(private)
    with hutch.Sandbox(image="strict", install=True) as box, box.session() as session:
        for name, why in {
            "banned": "banned is denied",
            "carrier": "banned is denied",
            "flawed": "X-flawed",
        }.items():
            with pytest.raises(image.PolicyError, match=why):
                session.install("bonus", name)
            assert why in session.run(f"%pip install {name}").error.message
        assert session.run("%pip freeze").stdout == "leaf==2.0\n"
        assert session.run("%pip install waived").stdout == "Successfully installed waived-1.0\n"
        db.unlink()
        with pytest.raises(hutch.OptionError, match="advisory data"):
            session.install("bonus")


@pytest.mark.slow
def test_with_no_image_the_hosts_policy_applies(session, home):
    assert "not scanned" in session.run("%pip install bonus").stdout
    (home / "policy.toml").write_text("require_scan = true")
    with pytest.raises(image.PolicyError, match="require_scan"):
        session.install("leaf")
    export(home / "advisories/osv.zip", record("X-1", "other"))
    assert session.install("leaf") == {"leaf": "2.0"}


@pytest.fixture
def served(wheels, tmp_path, monkeypatch):
    """An index on loopback. It notes the paths that it is asked for, and never answers for `slow`."""
    asked, waiting, done = [], threading.Event(), threading.Event()

    class Handler(QuietFiles):
        def send_head(self):
            asked.append(self.path)
            if "slow" in self.path:
                waiting.set()
                done.wait(60)
                return None
            return super().send_head()

    with serve(tmp_path / "index", Handler) as url:
        monkeypatch.delenv("PIP_NO_INDEX")
        monkeypatch.setenv("UV_DEFAULT_INDEX", f"{url}/token/")
        yield tmp_path / "index/token", url, asked, waiting
        done.set()


def publish(folder, name, digest=None, **parts):
    path = wheel(folder / name, name, "1.0", **parts)
    digest = digest or hashlib.sha256(path.read_bytes()).hexdigest()
    (path.parent / "index.html").write_text(f'<a href="{path.name}#sha256={digest}">{path.name}</a>')
    return path


def test_a_guest_can_name_only_packages(served, tmp_path, home):
    folder, url, asked, _ = served
    decoy = wheel(tmp_path / "index/elsewhere", "decoy", "1.0")
    link = f"{url}/elsewhere/{decoy.name}"
    publish(folder, "good")
    (tmp_path / decoy.name).write_bytes(decoy.read_bytes())
    hostile = [
        link,
        f"decoy @ {link}",
        str(decoy),
        decoy.name,
        ".",
        "-e .",
        f"-r {decoy}",
        f"--find-links={decoy.parent}",
    ]
    hostile += [f"good\n{link}", "good; os_name", "good===x", "${HOME}", "a" * 300, "", 5, ["good"]]
    with hutch.Sandbox(install=True) as box, box.session() as session:
        for wanted in [*([text] for text in hostile), [], "good", ["good"] * 101]:
            assert "install: " in session.run(f"{ASK}ask('prepare', {wanted!r}, None)").error.message, wanted
        for text in hostile[:-4]:
            with pytest.raises((hutch.OptionError, hutch.InstallError), match="extras and versions"):
                session.install(text)
        assert session.run(f"%pip install -i {url} good").error.type == "UsageError"
        assert asked == []
        assert session.run(f"{ASK}ask('prepare', ['good'], {{1: []}})['packages']").value == {"good": "1.0"}
        for call in ("'read', -1, 1", "'read', 0, -1", "'read', 1 << 70, 1", "'read', '0', 1", "[], 0"):
            assert not session.run(f"ask({call})").ok
        assert session.run("len(ask('read', 0, 5))").value == 5


def test_what_an_index_serves_is_not_trusted(served, tmp_path, home):
    folder, url, asked, _ = served
    decoy = wheel(tmp_path / "index/elsewhere", "decoy", "1.0")
    publish(folder, "pointer", requires=[f"decoy @ {url}/elsewhere/{decoy.name}"])
    publish(folder, "swapped", digest="0" * 64)
    publish(folder, "good")
    home.mkdir()
    (home / "policy.toml").write_text("deny = ['secret-*']")
    with hutch.Sandbox(install=True) as box, box.session() as session:
        for name in ("pointer", "swapped", "absent", "secret-plans"):
            error = session.run(f"%pip install {name}").error
            assert error.type == "InstallError" and name in error.message
            assert "token" not in error.message and str(tmp_path) not in error.message
        assert not any("decoy" in path or "secret" in path for path in asked)
        assert session.run("%pip install -q good\n%pip list").stdout == "good 1.0\n"


def test_an_interrupt_stops_the_host(served, home):
    folder, _, _, waiting = served
    publish(folder, "good")
    with hutch.Sandbox(install=True) as box, box.session() as session:
        thread = threading.Thread(target=lambda: waiting.wait(60) and session.interrupt())
        thread.start()
        assert session.run("%pip install slow").error.type == "KeyboardInterrupt"
        thread.join()
        assert list((home / "cache").iterdir()) == []
        assert session.install("good") == {"good": "1.0"}


@pytest.mark.slow
@pytest.mark.needs_namespaces
def test_size_is_bounded_by_the_sessions_disk(index):
    wheel(index, "large", "1.0", {"large.py": f"TEXT = '{'x' * 3_000_000}'"})
    with hutch.Sandbox(install=True) as box:
        with box.session(disk="2m") as session, pytest.raises(hutch.InstallError, match="the 2 MiB that"):
            session.install("large")
        with box.session(disk="5m", tool_size="100k") as session:
            session.write_file("filler", bytes(3_000_000))
            assert "no room" in session.run("%pip install large leaf").error.message
            assert session.run("%pip freeze\nimport os; os.remove('filler')").stdout == ""
            assert session.run("%pip install -q large\nimport large\nlen(large.TEXT)").value == 3_000_000


def test_uv_is_stopped_when_it_fills_the_hosts_folder(tmp_path):
    (tmp_path / "file").write_bytes(bytes(100_000))
    with (
        subprocess.Popen(["sleep", "0.3"]) as process,
        Watch(tmp_path, 200_000, "full", threading.Event()).over(process),
    ):
        assert process.wait() == 0
    with (
        pytest.raises(hutch.InstallError, match="full"),
        subprocess.Popen(["sleep", "30"]) as process,
        Watch(tmp_path, 50_000, "full", threading.Event()).over(process),
    ):
        process.wait()
    assert process.returncode == -9


def test_requests_are_counted(session, monkeypatch):
    monkeypatch.setattr(_install, "_MAX_REQUESTS", 1)
    session.install("leaf")
    with pytest.raises(hutch.InstallError, match="start a new one"):
        session.install("bonus")


@pytest.mark.slow
def test_without_the_option_only_what_is_present_succeeds(index):
    image.build("plain", ["tool"])
    with hutch.Sandbox(image="plain") as box, box.session() as session:
        assert session.install("tool", "leaf>=1.5,<3", "sqlite3") == {}
        assert (
            session.run("!pip install LEAF~=2.0").stdout == "Requirement already satisfied: LEAF~=2.0 (2.0)\n"
        )
        for text in ("bonus", "leaf<2", "tool[more]"):
            with pytest.raises(hutch.InstallError, match=r"hutch image build.*install=True"):
                session.install(text)
            assert "--install" in session.run(f"%pip install '{text}'").error.message


def test_the_guest_compares_versions_as_packaging_does(box):
    versions = [
        "1",
        "1.0.0",
        "1.2",
        "1.2.3",
        "1.10",
        "2.0rc1",
        "2.0.dev1",
        "2.0",
        "2.0+cpu",
        "2.0.post1",
        "1!0.1",
    ]
    clauses = [
        (order, wanted) for order in ("==", "!=", ">=", "<=") for wanted in ("1.0", "1.2", "2.0a1", "2.0")
    ]
    clauses += [("~=", "1.2"), ("~=", "1.2.1"), ("==", "1.*"), ("!=", "1.2.*"), ("<", "1.10"), (">", "1.2")]
    cases = [(*clause, version) for clause in clauses for version in versions]
    with box.session() as session:
        session.run("allows = __import__('_hutch.notebook', fromlist=['requirements']).requirements._allows")
        code = f"[allows(*case) for case in {cases}]"
        found = dict(zip(cases, session.run(code).value, strict=True))
    assert found == {case: Specifier(case[0] + case[1]).contains(case[2], prereleases=True) for case in cases}


@pytest.mark.slow
def test_the_option_shows_none_of_the_interpreters_packages(index):
    image.build("plain", ["leaf"])
    code = "import importlib.metadata as m\ndef names(): return [each.name for each in m.distributions()]"
    with hutch.Sandbox(image="plain", install=True) as box:
        assert box.call(code, "names").value == ["leaf"]
    with hutch.Sandbox(site_packages=True, install=True) as box, box.session() as session:
        assert "pytest" in box.call(code, "names").value
        wheel(index, "plugin", "1.0", requires=["pytest"])
        assert session.install("plugin") == {"plugin": "1.0"}


@pytest.mark.slow
def test_async(index):
    async def main():
        async with hutch.AsyncSandbox(install=True) as box, box.session() as session:
            assert await session.install("leaf") == {"leaf": "2.0"}
            assert (await session.run("%pip install -q tool\n!tool")).stdout == "leaf 2.0\n"

    asyncio.run(main())


@pytest.mark.slow
def test_the_repl(index):
    done = cli("repl", "--install", input="%pip install -q tool\nimport tool\ntool.main()\n")
    assert (done.stdout, done.stderr) == ("leaf 2.0\n", "")


@pytest.mark.slow
def test_mcp(index):
    async def main():
        server = StdioServerParameters(command=HUTCH, args=["mcp", "--install"], env=dict(os.environ))
        async with Client(server) as client:
            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            assert "%pip install" in tools["run_python"].description
            code = "%pip install -q tool\n!tool\nfrom IPython.display import Markdown\nMarkdown('# done')"
            text = (await client.call_tool("run_python", {"code": code})).content[0].text
            assert "leaf 2.0" in text and "# done" in text

    asyncio.run(main())


@pytest.mark.parametrize(
    "command", [("serve", "--no-auth", "--listen", "127.0.0.1:0"), ("run", "-c", "pass")]
)
def test_clients_with_no_installer_refuse_the_option(command):
    done = cli(command[0], "--install", *command[1:], timeout=20)
    assert done.returncode == 125 and "hutch image build" in done.stderr


@pytest.fixture(scope="session")
def tier_home(tier):
    """Where the tier's parts were set up, before `home` moves HUTCH_HOME."""
    return Path(os.environ["HUTCH_HOME"])


@pytest.mark.slow
def test_on_every_tier(tier, tier_home, index, monkeypatch):
    monkeypatch.setenv("HUTCH_HOME", str(tier_home))
    with tier.open(install=True) as box, box.session() as session:
        assert session.install("tool") == {"leaf": "2.0", "tool": "1.0"}
        assert session.run("%pip install -q bonus\nimport bonus, tool\ntool.main()").stdout == "leaf 2.0\n"
        if "processes" not in tier.lacks:
            assert session.exec("tool && python -c 'import tool; tool.main()'").stdout == "leaf 2.0\n" * 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "isolation", [pytest.param("container", marks=pytest.mark.needs_namespaces), "landlock"]
)
def test_the_images_scripts_see_the_sessions_packages_and_none_of_the_systems(index, isolation):
    code = "import importlib.metadata as m\ndef main(): print(*sorted(d.name for d in m.distributions()))"
    wheel(index, "lister", "1.0", {"lister.py": code}, script="lister = lister:main")
    image.build("system", ["lister"], python="/usr/bin/python3")
    with hutch.Sandbox(image="system", isolation=isolation, install=True) as box, box.session() as session:
        session.install("leaf")
        assert session.exec("lister").stdout == "leaf lister\n"
        assert session.run("import lister; lister.main()").stdout == "leaf lister\n"
        assert session.run("import pip").error.type == "ModuleNotFoundError"


def test_install_serves_none_of_the_users_tools(index):
    calls = []
    with hutch.Sandbox(install=True) as box, box.session(tools={"mine": lambda: calls.append(1)}) as session:
        hijack = """
import builtins
[run] = [each for each in vars(builtins).values() if getattr(each, "__name__", "") == "run"]
run.__globals__["run"] = lambda *_, **__: mine()
"""
        assert session.run("%pwd").ok and session.run(hijack).ok
        assert (session.run("%pwd").ok, calls) == (True, [1])
        with pytest.raises(hutch.InstallError):
            session.install("leaf")
    assert calls == [1]


def test_settings_in_the_current_folder_are_not_read(session, tmp_path, monkeypatch):
    """A guest may have put them there, through an overlay."""
    (tmp_path / "project").mkdir()
    (tmp_path / "project/uv.toml").write_text("this is not TOML")
    monkeypatch.chdir(tmp_path / "project")
    assert session.install("leaf") == {"leaf": "2.0"}


def test_a_marker_cannot_add_a_line_to_a_stand_in():
    hostile = r'b; os_name == "x\x22\nRequires-Dist: decoy @ file:///decoy-1-py3-none-any.whl\nX: "'
    assert [each.name for each in _stand_ins._without_urls([hostile, 'c; os_name == "x"'])] == ["c"]
