"""The JavaScript sources and type declarations: the browser module's, and the wasm tier's."""

from .model import Model
from .text import Lines, literal, sentence, wrapped


def _browser_statuses(model: Model) -> dict[str, str | None]:
    """Each status that a run in the browser can have, and the limit that causes it."""
    possible = {None, *(option.name for option in model.options if option.browser)}
    return {name: keys.get("limit") for name, keys in model.statuses.items() if keys.get("limit") in possible}


def browser_table(model: Model) -> Lines:
    options = [option for option in model.options if option.browser]
    yield "// The limits that the browser has, and their units. Amounts are in microseconds or bytes."
    for name in dict.fromkeys(option.type for option in options):
        quantity = model.quantities[name]
        yield from [
            "",
            f"const {name} = {{",
            f"  example: {literal(quantity.example)},",
            "  factors: new Map([",
        ]
        yield from (f"    {literal(pair)}," for pair in quantity.factors.items())
        yield from ["  ]),", "};"]
    yield from ["", "export const LIMITS = {"]
    for option in options:
        assert option.browser and option.quantity
        yield from [
            f"  {option.name}: {{",
            f"    quantity: {option.type},",
            f'    default: "{option.default}",',
        ]
        for key, text in (("min", option.min), ("max", option.browser["max"])):
            yield f'    {key}: {{ text: "{text}", amount: {option.quantity.amount(text)} }},'
        yield "  },"
    yield from [
        "};",
        "",
        '/** @type {Partial<Record<import("./hutch.d.ts").Status, keyof typeof LIMITS>>} */',
    ]
    yield "export const LIMIT_OF_STATUS = {"
    yield from (f'  {status}: "{limit}",' for status, limit in _browser_statuses(model).items() if limit)
    yield "};"


def browser_types(model: Model) -> Lines:
    yield "export interface Limits {"
    for option in model.options:
        if option.browser:
            bounds = f"From `{option.min}` to `{option.browser['max']}`. Default: `{option.default}`."
            yield from [
                f"  /** {option.browser['help']} {bounds} */",
                f"  {option.name}?: {option.type.title()};",
            ]
    yield from ["}", "", f"export type Status = {' | '.join(map(literal, _browser_statuses(model)))};"]


def wasm_constants(model: Model) -> Lines:
    for constant in model.constants_for("wasm"):
        yield from wrapped("// ", sentence(constant.doc))
        yield f"const {constant.name} = {literal(constant.value)};"
