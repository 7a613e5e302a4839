"""The supervisor's notices reach the application."""

import dataclasses
import logging

import hutch
from hutch._supervisor import _describe


def test_notices_are_listed_and_logged(caplog):
    ready = [("isolation", "container"), ("notice", "100% moved"), ("python", "3.12"), ("notice", "second")]
    with caplog.at_level(logging.INFO, "hutch"):
        assert _describe(ready).notices == ("100% moved", "second")
    assert caplog.record_tuples == [("hutch", logging.INFO, "100% moved"), ("hutch", logging.INFO, "second")]


def test_notices_leave_a_result_s_json_form_as_it_is():
    plain = hutch.Result(status="ok", usage=hutch.Usage(0, 0, 0), sandbox=hutch.SandboxInfo("wasm", [], "3"))
    noticed = dataclasses.replace(plain, sandbox=dataclasses.replace(plain.sandbox, notices=("moved",)))
    assert noticed.to_dict() == plain.to_dict()
    assert hutch.Result.from_dict(noticed.to_dict()) == noticed
