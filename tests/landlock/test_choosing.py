"""When landlock isolation starts, what it reports, and what it refuses."""

import errno
import json
import os
import subprocess

import pytest

import hutch
from support import HUTCH, cli, wait_until
from support.confinement import as_root, build_tools

NAMESPACES_OF_A_SANDBOX = 0x7C020000
SIGCHLD = 17
RUN, PROGRAM = ["run", "--json"], ["-c", "print(1)"]
LAYERS = ["no_capabilities", "no_new_privs", "seccomp", "rlimits", "landlock"]


@pytest.fixture(scope="module")
def failing(tmp_path_factory):
    return build_tools(tmp_path_factory.mktemp("tools")) / "failing"


def run(prefix, *arguments, **variables):
    environment = {**{k: v for k, v in os.environ.items() if k != "HUTCH_ISOLATION"}, **variables}
    command = [*map(str, prefix), HUTCH, *arguments]
    return subprocess.run(
        command, env=environment, stdin=subprocess.DEVNULL, capture_output=True, text=True, check=False
    )


@pytest.fixture
def without_namespaces(failing):
    """Runs hutch where clone() fails for a Sandbox's namespaces, with or without a network."""
    prefix = [
        word
        for flags in (NAMESPACES_OF_A_SANDBOX, NAMESPACES_OF_A_SANDBOX & ~0x40000000)
        for word in (failing, "clone", 0, flags | SIGCHLD)
    ]
    return lambda *arguments, error=errno.EPERM, **variables: run(
        prefix, *arguments, FAILING_ERRNO=str(error), **variables
    )


def test_the_default_never_falls_back_and_names_both_ways_on(without_namespaces):
    done = without_namespaces(*RUN, *PROGRAM)
    assert done.returncode == 125 and '"stdout"' not in done.stdout
    said = done.stdout + done.stderr
    assert said.index("HUTCH_ISOLATION=auto") < said.index("for Docker")


@pytest.mark.parametrize("choice", ["auto", "landlock"])
def test_a_flag_or_the_variable_opts_in(without_namespaces, choice):
    for done in (
        without_namespaces(*RUN, "--isolation", choice, *PROGRAM),
        without_namespaces(*RUN, *PROGRAM, HUTCH_ISOLATION=choice),
    ):
        assert json.loads(done.stdout)["sandbox"]["isolation"] == "landlock"
    assert (
        without_namespaces(*RUN, "--isolation", "container", *PROGRAM, HUTCH_ISOLATION=choice).returncode
        == 125
    )


def test_auto_takes_container_wherever_that_starts():
    usual = run([], *RUN, *PROGRAM)
    chosen = json.loads(run([], *RUN, *PROGRAM, HUTCH_ISOLATION="auto").stdout)["sandbox"]["isolation"]
    assert chosen == ("container" if usual.returncode == 0 else "landlock")


@pytest.mark.parametrize("error", [errno.ENOMEM, errno.EAGAIN, errno.ENOSPC])
def test_auto_does_not_fall_back_on_a_passing_fault(without_namespaces, error):
    done = without_namespaces("run", "-c", "print(1)", error=error, HUTCH_ISOLATION="auto")
    assert (done.returncode, done.stdout) == (125, "") and os.strerror(error) in done.stderr


def test_a_wrong_variable_is_named():
    assert "HUTCH_ISOLATION" in run([], "run", "-c", "", HUTCH_ISOLATION="docker").stderr


def test_the_doctor_shows_the_way_on(without_namespaces):
    def checks(**variables):
        report = json.loads(without_namespaces("doctor", "--json", **variables).stdout)
        return report["ok"], {each["name"]: each["ok"] for each in report["checks"]}, report["notices"]

    healthy, found, _ = checks()
    assert (healthy, found["sandbox"], found["landlock_isolation"]) == (False, False, True)
    healthy, found, notices = checks(HUTCH_ISOLATION="auto")
    assert (healthy, found["sandbox"], found["seccomp"], found["pid_namespace"]) == (True, True, True, False)
    assert "container isolation does not start here" in notices[0]


@pytest.mark.parametrize(
    ("call", "complaint"),
    [
        ("landlock_create_ruleset", "needs Linux 5.19"),
        ("landlock_restrict_self", "Landlock"),
        ("landlock_add_rule", "Landlock"),
        ("seccomp", "cannot"),
    ],
)
def test_it_does_not_start_without_its_layers(failing, call, complaint):
    done = run([failing, call, -1, 0], "run", "--isolation", "landlock", "-c", "print('ran')")
    assert (done.returncode, done.stdout) == (125, "") and complaint in done.stderr


def test_a_landlock_that_only_claims_success_is_found_out(failing):
    done = run(
        [failing, "landlock_restrict_self", -1, 0],
        "run",
        "--isolation",
        "landlock",
        "-c",
        "",
        FAILING_ERRNO="0",
    )
    assert done.returncode == 125 and "not under Landlock" in done.stderr


def test_layers_name_only_what_is_in_force():
    with hutch.Sandbox(isolation="landlock", cgroup_parent="none") as box:
        assert [each for each in box.info.layers if each != "separate_user"] == [*LAYERS, "sampled_limits"]
    with pytest.raises(hutch.UnavailableError, match="network_namespace"):
        hutch.Sandbox(isolation="landlock", require=["network_namespace"]).run("")


@pytest.mark.parametrize("option", ["explain", "rootfs", "mounts"])
def test_an_option_that_it_cannot_honour_is_refused(tmp_path, option):
    value = {"explain": True, "rootfs": tmp_path, "mounts": {tmp_path: "/data"}}[option]
    with pytest.raises(hutch.OptionError, match=f"^{option}.*landlock isolation"):
        hutch.Sandbox(isolation="landlock", **{option: value}).run("")


@as_root
def test_root_gives_guests_another_user_unless_they_need_a_private_folder(decoys):
    (private := decoys / "private").mkdir(0o700)
    options = {"isolation": "landlock", "python": "/usr/bin/python3"}
    with hutch.Sandbox(**options) as box:
        assert box.run("import os; assert 0 not in [os.getuid(), os.getgid(), *os.getgroups()]").ok
        assert "separate_user" in box.info.layers and box.info.notices == ()
    with hutch.Sandbox(**options, mounts={private: str(private)}) as box:
        assert "separate_user" not in box.info.layers
        assert box.info.notices == (
            f"guests run as root, with no capabilities, because only root can use {private}",
        )


def test_the_folder_is_in_tmpdir_which_guests_cannot_be_shown(decoys):
    (inner := decoys / "inner").mkdir()
    inner.chmod(0o777)

    def run_with(*flags):
        program = ["-c", "import os; print(os.getcwd())"]
        return cli(
            "run", "--isolation", "landlock", *flags, *program, env={**os.environ, "TMPDIR": str(inner)}
        )

    assert run_with().stdout.startswith(f"{inner}/hutch-")
    assert f"runs keep their files in {inner}" in run_with("--mount", f"{decoys}:{decoys}").stderr
    wait_until(lambda: not os.listdir(inner))
