"""Seeded programs that import in any order, beside files that shadow modules, must not notice a template."""

import random

import pytest

# No template holds these modules, but they import modules that one does.
COLD = ["email.message", "http.client", "xml.dom.minidom", "configparser", "tarfile", "shlex", "doctest"]
SHADOWS = ["mine = 1\n", "print('loading', __name__)\n", "raise ImportError('not this one')\n"]


def importable(twins):
    return sorted(name for name in twins.modules if not name.startswith(("_hutch", "_frozen", "__m")))


def statement(chance, name):
    package, _, last = name.rpartition(".")
    return chance.choice(
        [
            f"import {name}",
            f"import {name}",
            f"from {package} import {last}" if package else f"import {name} as other",
            f"__import__('importlib').import_module({name!r})",
        ]
    )


def program(chance, names):
    """An import that a shadowing file breaks is shown, and the program goes on."""
    return "".join(
        f"try:\n    {statement(chance, name)}\nexcept Exception as error:\n"
        "    sys.__excepthook__(type(error), error, error.__traceback__)\n"
        for name in names
    )


def shadowing_files(chance, names):
    return {chance.choice([f"{name}.py", f"{name}/__init__.py"]): chance.choice(SHADOWS) for name in names}


def check_order(twins, seed):
    chance = random.Random(seed)
    names = chance.sample(importable(twins), chance.randint(1, 8)) + chance.sample(COLD, seed % 2)
    chance.shuffle(names)
    twins.compare(program(chance, names))
    return twins.handed_over, twins.refused


def check_shadows(twins, seed):
    """The files shadow modules that the program imports, directly or not."""
    chance = random.Random(seed)
    names = chance.sample(importable(twins), chance.randint(2, 6))
    listing = twins.box.run(f"{program(chance, names)}print(*__import__('sys').modules)", timeout=300).stdout
    imported = sorted({name.partition(".")[0] for name in listing.split()} - {"__main__", "__mp_main__"})
    twins.compare(program(chance, names), shadowing_files(chance, chance.sample(imported, 3)))
    return twins.handed_over, twins.refused


@pytest.mark.slow
def test_standard_modules_in_any_order(standard):
    handed_over, refused = map(sum, zip(*(check_order(standard, seed) for seed in range(60)), strict=True))
    assert handed_over > 1000
    assert refused == 0


@pytest.mark.slow
def test_standard_modules_beside_shadowing_files(standard):
    handed_over, refused = map(sum, zip(*(check_shadows(standard, seed) for seed in range(60)), strict=True))
    assert min(handed_over, refused) > 50


@pytest.mark.slow
def test_each_standard_module_alone(standard):
    for name in importable(standard):
        standard.compare(f"import {name}")
        assert standard.refused == 0, name


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_packages_in_any_order(scientific, seed):
    handed_over, refused = check_order(scientific, seed)
    assert (handed_over > 0, refused) == (True, 0)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(12))
def test_packages_beside_shadowing_files(scientific, seed):
    assert sum(check_shadows(scientific, seed)) > 0
