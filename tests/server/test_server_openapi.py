"""docs/openapi.yaml describes this server."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from server.serving import ALICE

ROOT = Path(__file__).parents[2]
SPEC_PATH = ROOT / "docs/openapi.yaml"
SPEC = yaml.safe_load(SPEC_PATH.read_text())


def test_it_has_each_route_and_no_other():
    table = (ROOT / "src/server/routes.c").read_text()
    served = set(re.findall(r'\{ "([A-Z]+)", "([^"]+)", \w+, \w+, 0 \}', table))
    rows = re.findall(r'ROUTE\("([A-Z]+)", "([^"]+)"', (ROOT / "src/server/operations.c").read_text())
    served |= {(method, "/v1/sessions/{id}" + tail) for method, tail in rows}
    described = {(verb.upper(), path) for path, item in SPEC["paths"].items() for verb in item}
    assert served == {route for route in described if route[0] != "PARAMETERS"}


def test_it_has_each_limit_and_each_field_of_a_result(server):
    schemas = SPEC["components"]["schemas"]
    assert set(server.get("/v1/sandbox").json["limits"]) < set(schemas["Run"]["properties"])
    assert set(server.run("")) == set(schemas["Result"]["required"])


@pytest.mark.slow
def test_schemathesis_finds_no_difference(serve, tmp_path):
    server = serve("--max-sessions=200", "--idle-timeout=10s")
    command = [Path(sys.executable).with_name("schemathesis"), "run", SPEC_PATH, "--url", server.url]
    command += ["--header", f"Authorization: Bearer {ALICE}", "--max-examples=25", "--seed=1", "--checks=all"]
    # A schema cannot know the operator's ceilings, or that a session with a short lifetime has ended.
    command += ["--exclude-checks=positive_data_acceptance,ensure_resource_availability"]
    command += ["--exclude-path=/v1/grade"]  # a random checker is a broken one, which is answered with 500
    command += ["--suppress-health-check=all", "--generation-database=none", "--request-timeout=60"]
    env = {**os.environ, "no_proxy": "127.0.0.1", "SCHEMATHESIS_TELEMETRY": "false"}
    done = subprocess.run(command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout[-8000:] + done.stderr[-2000:]
    assert server.metric("runs_total", status="ok") > 0
