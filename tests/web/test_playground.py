"""The playground page, driven as a person would."""

import pytest

pytestmark = pytest.mark.slow

MARKUP = "<img src=x onerror=document.title=1><b>bold</b>"


def wait_for_verdict(page, word):
    page.locator("#verdict").get_by_text(word, exact=True).wait_for()


def test_output_streams_as_text_until_stop_is_pressed(page, site):
    page.goto(site)
    page.fill("#timeout", "2m")
    page.fill("#code", f"print({MARKUP!r})\nwhile True: pass")
    page.click("#run")
    page.locator("#output span").wait_for()
    assert page.text_content("#verdict") == "running"
    page.click("#stop")
    wait_for_verdict(page, "cancelled")
    assert page.text_content("#output") == MARKUP + "\n"
    assert page.locator("#output img, #output b").count() == 0


def test_a_bad_limit_is_explained_and_a_flood_is_stopped(page, site):
    page.goto(site)
    page.fill("#timeout", "soon")
    page.click("#run")
    wait_for_verdict(page, "not run")
    assert "timeout must be" in page.text_content("#details")
    page.fill("#timeout", "2m")
    page.fill("#code", "for _ in range(10_000): print('é' * 999)")
    page.press("#code", "Control+Enter")
    wait_for_verdict(page, "output_limit")
    assert "only the end of the output is shown" in page.text_content("#details")
