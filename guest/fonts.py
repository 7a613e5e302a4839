"""Chinese, Japanese and Korean text in matplotlib, whose own fonts have none of it.

Fonts that have the characters are put after whichever fonts the program has chosen, so no style or setting
can drop them. This is loaded only once a plot has text that may need it.
"""

import re
import sys
from typing import Any

_CJK = re.compile("[\u1100-\u11ff\u2e80-\ud7ff\uf900-\ufaff\ufe30-\ufe4f\uff00-\uffef\U00020000-\U0003ffff]")
# Regions draw the same Han characters differently. Font names end in these, and the default is SC.
_REGIONS = {"JP": re.compile("[\u3040-\u30ff]"), "KR": re.compile("[\uac00-\ud7ff]")}

_fallbacks: list[Any] = []
_font_for: dict[str, Any] = {}  # by character: the path of its font, or None


def cover(text: str) -> None:
    """Add fallback fonts until they have every character of `text` that any font has."""
    missing = set(_CJK.findall(text)) - _font_for.keys()
    module = sys.modules["matplotlib.font_manager"]
    manager = module.fontManager
    if not missing or not hasattr(manager, "_find_fonts_by_props"):  # it came with matplotlib 3.6
        return
    _font_for.update(dict.fromkeys(missing))
    region = next((name for name, script in _REGIONS.items() if script.search(text)), "SC")
    if missing := _choose(module, missing, [*_fallbacks, *_candidates(module, region)]):
        _list_new_fonts(module)
        _choose(module, missing, _candidates(module, region))


def _covered(module: Any, path: Any, characters: set[str]) -> set[str]:
    try:
        font = module.get_font(path)
    except (OSError, RuntimeError):  # the list was made where there were other fonts
        return set()
    return {each for each in characters if font.get_char_index(ord(each))}


def _candidates(module: Any, region: str) -> list[Any]:
    """The paths of the fonts, plainest first. Last Resort has every character, but draws each as a box."""

    def oddness(font: Any) -> tuple[object, ...]:
        weight = module.weight_dict.get(font.weight, font.weight)
        is_special = font.style != "normal" or "Serif" in font.name or "Mono" in font.name
        return is_special, abs(weight - 400), not font.name.endswith(region), font.fname

    fonts = sorted(
        (font for font in module.fontManager.ttflist if "Last Resort" not in font.name), key=oddness
    )
    # From matplotlib 3.11, a path can name one font of a collection.
    paths = [
        module.FontPath(font.fname, font.index) if hasattr(module, "FontPath") else font.fname
        for font in fonts
    ]
    return list(dict.fromkeys(paths))


def _choose(module: Any, missing: set[str], paths: list[Any]) -> set[str]:
    """One font for all looks best, and otherwise the fewest. Returns the characters that no font has."""
    found = []
    for path in paths:
        found.append((path, _covered(module, path, missing)))
        if found[-1][1] == missing:
            break
    for path, characters in sorted(found, key=lambda each: -len(each[1])):
        if characters & missing and path not in _fallbacks:
            if not _fallbacks:
                _use_fallbacks(module.fontManager)
                _use_fallbacks_in_formulas()
                _warn_only_once(module._log)
            _fallbacks.append(path)
        _font_for.update(dict.fromkeys(characters & missing, path))
        missing = missing - characters
    return missing


def _use_fallbacks(manager: Any) -> None:
    find = manager._find_fonts_by_props

    def find_with_fallbacks(*args: Any, **kwargs: Any) -> list[Any]:
        paths = find(*args, **kwargs)
        wants_metrics = kwargs.get("fontext") == "afm"
        return [*paths, *(path for path in _fallbacks if path not in paths and not wants_metrics)]

    manager._find_fonts_by_props = find_with_fallbacks


def _use_fallbacks_in_formulas() -> None:
    """A text with a `$formula$` in it is set by other code, which picks each character's font by a key."""
    fonts = sys.modules["matplotlib._mathtext"].UnicodeFonts
    get_glyph = fonts._get_glyph

    def get_glyph_or_fallback(self: Any, key: str, font_class: str, symbol: str, *args: Any) -> Any:
        if path := _font_for.get(symbol):
            key = f"fallback{_fallbacks.index(path)}"
            self.fontmap[key] = path
        return get_glyph(self, key, font_class, symbol, *args)

    fonts._get_glyph = get_glyph_or_fallback


def _warn_only_once(log: Any) -> None:
    """Such programs often name a font of Windows. matplotlib would say hundreds of times that it lacks it."""
    said = set()

    def is_new(record: Any) -> bool:
        is_repeated = record.getMessage() in said
        said.add(record.getMessage())
        return not is_repeated

    log.addFilter(is_new)


def _list_new_fonts(module: Any) -> None:
    """An image's list of fonts dates from its build, and a session's from its first import of matplotlib."""
    listed = {font.fname for font in module.fontManager.ttflist}
    for path in sorted(set(module.findSystemFonts()) - listed):
        try:
            module.fontManager.addfont(path)
        except Exception:
            continue  # as matplotlib does with a file that it cannot use
