import gzip
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from support import shared_data


@pytest.fixture(scope="module")
def tasks():
    with gzip.open(shared_data("HumanEval.jsonl.gz"), "rt") as lines:
        return [json.loads(line) for line in lines]


def statuses(box, tasks, body):
    programs = [f"{t['prompt']}{body(t)}\n{t['test']}\ncheck({t['entry_point']})\n" for t in tasks]
    with ThreadPoolExecutor(2) as threads:
        return [result.status for result in threads.map(box.run, programs)]


def test_all_pass(tier_box, tasks):
    assert statuses(tier_box, tasks, lambda task: task["canonical_solution"]) == ["ok"] * 164


@pytest.mark.slow
def test_all_fail_with_their_bodies_emptied(tier_box, tasks):
    assert statuses(tier_box, tasks, lambda task: "    return None\n") == ["error"] * 164
