"""The served page, through a real browser and through its API."""

import csv
import re
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import combinations
from math import dist
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest
from gradio_client import Client
from playwright.sync_api import expect, sync_playwright
from serving import free_port, serving
from tiny import CORPUS

from optimus_hf import LatentSpace
from optimus_hf.demo.examples import PAIRS

ROOT = Path(__file__).parents[2]
A, B, C = CORPUS[0], CORPUS[-1], CORPUS[1234]
MARKUP = "<img src=x onerror=hit=1>${hit=1}"
CHROMIUM_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
DESKTOP = {"viewport": {"width": 1280, "height": 900}}
PHONE = {"viewport": {"width": 360, "height": 740}, "is_mobile": True, "has_touch": True}
# The lowest WCAG contrast of any visible text, with that text.
WORST_CONTRAST = """() => {
    const channels = colour => colour.match(/[\\d.]+/g).map(Number);
    const light = colour => channels(colour).slice(0, 3).map(c => c <= 10 ? c / 3294 : ((c + 14.025) / 269.025) ** 2.4)
        .reduce((sum, c, i) => sum + c * [0.2126, 0.7152, 0.0722][i], 0.05);
    const behind = part => {
        const colour = getComputedStyle(part).backgroundColor;
        return channels(colour)[3] === 0 ? behind(part.parentElement) : colour;
    };
    return [...document.querySelectorAll("main *")]
        .filter(part => part.checkVisibility({opacityProperty: true, visibilityProperty: true}))
        .filter(part => [...part.childNodes].some(node => node.nodeType === 3 && /\\w/.test(node.data)))
        .map(part => [light(getComputedStyle(part).color) / light(behind(part)), part.textContent])
        .map(([ratio, text]) => [Math.max(ratio, 1 / ratio), text]).sort((a, b) => a[0] - b[0])[0];
}"""
expect.set_options(timeout=30_000)


@contextmanager
def served(model, folder):
    port = free_port()
    argv = sys.executable, "-m", "optimus_hf", "demo", "--model", model, "--port", str(port), "--device", "cpu"
    with serving(argv, folder, GRADIO_SERVER_NAME="localhost", GRADIO_TEMP_DIR=str(folder / "cache")) as url:
        assert url == f"http://127.0.0.1:{port}/"
        yield url


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("demo")


@pytest.fixture(scope="module")
def url(trained, folder):
    with served(trained, folder) as url:
        yield url


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@contextmanager
def opened(browser, url, **device):
    page, faults = browser.new_page(permissions=["clipboard-read", "clipboard-write"], **device), []
    page.route(lambda to: not to.startswith(url), lambda route: (faults.append(route.request.url), route.abort()))
    page.on("pageerror", lambda error: faults.append(error))
    page.set_default_timeout(120_000)
    page.goto(url)
    yield page
    page.close()
    assert faults == []


@pytest.fixture(scope="module")
def page(browser, url):
    """One for several tests, since it takes seconds to load."""
    with opened(browser, url, **PHONE) as page:
        yield page


def box(page, label):
    return (
        page.locator("label", has=page.get_by_text(label, exact=True)).locator("textarea, input").filter(visible=True)
    )


def shown(page, selector):
    return page.locator(f".vae-out:visible {selector}")


def enter(page, tab, **typed):
    """Fills the boxes, and presses Enter in the last."""
    page.get_by_role("tab", name=tab).click()
    for label, text in typed.items():
        (last := box(page, label.replace("_", " "))).fill(text)
    last.press("Shift+Enter" if "\n" in text else "Enter")


def expect_result(page, texts, selector="li"):
    expect(page.get_by_role("button", name="Copy")).to_have_attribute("data-copy", "\n".join(texts))
    assert [text.replace(" …", "").replace("… ", "") for text in shown(page, selector).all_inner_texts()] == texts
    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


def use_every_tab(page, space):
    enter(page, "Edit", Text_to_edit=C)
    expect_result(page, space.edit(C, space.direction(*PAIRS["past"])))
    expect(box(page, "With the attribute")).to_have_count(0)
    page.get_by_role("radio", name="from my examples").check()
    enter(page, "Edit", Without_the_attribute=A, With_the_attribute=B, Text_to_edit=C)
    expect_result(page, space.edit(C, space.direction(A, B)))
    expect(shown(page, "mark").first).to_be_visible()

    enter(page, "Vary", Text_to_vary=C, Seed="1")
    if variations := space.vary(C, 3, seed=1):
        expect_result(page, variations)
    else:
        expect(shown(page, "p")).to_contain_text("no variation")
    enter(page, "Interpolate", To=B, From=A)
    expect_result(page, space.interpolate(A, B))
    page.get_by_role("slider", name="Position").press("End")
    expect(shown(page, ".vae-here")).to_have_text(B)
    box(page, "To").fill(C)
    expect(shown(page, ".vae-here")).to_be_hidden()

    enter(page, "Reconstruct", Text_to_reconstruct=C)
    expect_result(page, space.reconstruct(C))
    enter(page, "Analogy", C=C, B=B, A=A)
    expect_result(page, [space.analogy(A, B, C)])
    enter(page, "Sample", Seed="3")
    expect_result(page, space.sample(8, seed=3))
    enter(page, "Search", Sentences_to_search=f"{A}\n{B}", Query=B)
    expect_result(page, [B, A], "td:first-child")
    use_the_map(page)


def use_the_map(page):
    sentences = [*CORPUS[:17], "猫が寝ています。", MARKUP, A]
    enter(page, "Map", Sentences_to_map="\n".join(sentences))
    expect(shown(page, "li bdi")).to_have_text(sentences)
    markers = shown(page, ".vae-points button")
    boxes = markers.evaluate_all("all => all.map(marker => marker.getBoundingClientRect())")
    assert min(one["width"] for one in boxes) >= 24
    assert all(dist((a["x"], a["y"]), (b["x"], b["y"])) >= a["width"] for a, b in combinations(boxes, 2))
    for row in (17, 18):
        markers.nth(row).tap() if page.viewport_size == PHONE["viewport"] else markers.nth(row).hover()
        expect(shown(page, ".vae-readout")).to_contain_text(f"{row + 1}: {sentences[row]}")
    assert page.evaluate("[window.hit, document.querySelectorAll('img[src=x]').length]") == [None, 0]


def test_every_tab_gives_the_models_answer_on_a_phone(page, space, trained):
    expect(page.get_by_text("Model:")).to_have_text(f"Model: {trained.name}")
    use_every_tab(page, space)


@pytest.mark.slow
def test_every_tab_gives_the_models_answer_on_a_desktop(browser, url, space):
    with opened(browser, url, **DESKTOP) as page:
        use_every_tab(page, space)


def test_results_are_copied_and_downloaded(page):
    enter(page, "Search", Sentences_to_search=f'=1+1\n猫, "b"\n{A}', Query=A)
    expect(shown(page, "tbody tr")).to_have_count(3)
    found = shown(page, "td:first-child").all_inner_texts()
    page.get_by_role("button", name="Copy").click()
    assert page.evaluate("navigator.clipboard.readText()") == "\n".join(found)
    with page.expect_download() as download:
        page.get_by_role("button", name="Download CSV").click()
    rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert download.value.suggested_filename == "search.csv"
    assert [row["text"] for row in rows] == [text.replace("=", "'=") for text in found]


def test_one_error_at_a_time_takes_the_results_place(page):
    enter(page, "Reconstruct", Text_to_reconstruct=" ")
    expect(page.get_by_role("alert")).to_contain_text("empty")
    enter(page, "Reconstruct", Text_to_reconstruct=MARKUP + " dog" * 60)
    expect(page.get_by_role("alert")).to_contain_text(MARKUP[:30])  # the refusal quotes it
    assert page.evaluate("[window.hit, document.querySelectorAll('img[src=x], .toast-body').length]") == [None, 0]
    enter(page, "Reconstruct", Text_to_reconstruct=A)
    expect(page.get_by_role("alert")).to_have_count(0)


def test_twenty_requests_at_once_get_their_own_answers(url, space):
    client = Client(url, verbose=False, analytics_enabled=False)
    requests = [("/sample", 3, seed) for seed in range(10)] + [("/reconstruct", text) for text in CORPUS[::384]]
    expected = ["\n".join(space.sample(3, seed)) for seed in range(10)] + space.reconstruct(CORPUS[::384])
    assert len(set(expected)) == 20
    with ThreadPoolExecutor(20) as pool:
        assert list(pool.map(lambda request: client.predict(*request[1:], api_name=request[0]), requests)) == expected
    assert client.config["analytics_enabled"] is False
    with pytest.raises(Exception, match="Steps must be"):
        client.predict(A, B, 10**9, api_name="/interpolate")


def test_the_server_gives_away_no_file_or_folder(url, folder, trained):
    (folder / "cache").mkdir(exist_ok=True)
    for path in (folder / "notes.txt", folder / "cache/of-another-app.txt"):
        path.write_text("private")
        with pytest.raises(HTTPError, match="403"):
            urlopen(f"{url}gradio_api/file={path}")
    assert str(trained.parent) not in urlopen(f"{url}config").read().decode()


@pytest.mark.slow
def test_a_late_path_is_hidden_once_its_ends_have_changed(browser, url):
    with opened(browser, url, **DESKTOP) as page:
        page.get_by_role("tab", name="Sample").click()
        expect(box(page, "Seed")).to_have_value("")  # the page's own first requests are over
        held = []
        page.route("**/queue/data*", lambda route: held.append(route), times=1)
        with page.expect_request("**/queue/data*"):
            enter(page, "Interpolate", From=A, To=B)
        box(page, "To").fill(C)
        held[0].continue_()
        expect(page.locator("[data-asked] li")).to_have_count(7)
        expect(page.locator(".vae-here")).to_be_hidden()
        box(page, "To").press("Enter")
        expect(page.get_by_role("button", name="Copy")).to_have_attribute("data-copy", re.compile(f"{C}$"))


@pytest.mark.slow
def test_enter_works_beside_a_slider_and_copy_over_plain_http(browser, url):
    with opened(browser, url, **DESKTOP) as page:
        page.get_by_role("tab", name="Sample").click()
        count = page.get_by_role("spinbutton", name="Sentences")
        count.fill("2")
        count.press("Enter")
        expect(shown(page, "li")).to_have_count(2)
        page.evaluate("void (navigator.clipboard.writeText = undefined)")
        page.get_by_role("button", name="Copy").click()
        assert page.evaluate("navigator.clipboard.readText()").split("\n") == shown(page, "li").all_inner_texts()
        count.fill("99")
        count.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("from 1 to 20")


@pytest.mark.slow
@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_all_text_has_readable_contrast(browser, url, scheme):
    with opened(browser, url, color_scheme=scheme, **DESKTOP) as page:
        for tab, typed in {
            "Edit": {"Text_to_edit": ""},
            "Interpolate": {"From": A, "To": B},
            "Map": {"Sentences_to_map": "\n".join(CORPUS[:5])},
        }.items():
            enter(page, tab, **typed)
            expect(shown(page, "p").first).to_be_visible()
            if tab == "Map":
                shown(page, ".vae-points button").first.click()
            page.wait_for_timeout(500)  # for colours to settle
            ratio, text = page.evaluate(WORST_CONTRAST)
            assert ratio >= 4.5, text


@pytest.mark.slow
def test_a_cvae_gets_a_page_of_words(browser, tmp_path):
    verbs = LatentSpace.from_pretrained("english-verbs")
    with served("english-verbs", tmp_path) as url:
        for device in (DESKTOP, PHONE):
            with opened(browser, url, **device) as page:
                enter(page, "Conjugate", Words_to_conjugate="Walk, stop")
                forms = [
                    verbs.conjugate(word, "base", form)[0] for word in ("Walk", "stop") for form in verbs.conditions
                ]
                expect(shown(page, "td")).to_have_text(forms)
                for tab in page.get_by_role("tab").all():
                    tab.click()
                    page.locator("button.primary:visible").click()
                    expect(page.get_by_role("region", name="Result")).to_be_visible()
                    assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]


@pytest.mark.slow
def test_the_space_runs(trained):
    variables = {"MODEL": str(trained), "GRADIO_SERVER_PORT": str(free_port())}
    with serving([sys.executable, "app.py"], ROOT / "examples/space", **variables) as url:
        assert b"Show the path" in urlopen(f"{url}config").read()
    requirements = (ROOT / "examples/space/requirements.txt").read_text().split()
    assert set(requirements) <= set((ROOT / "setup.cfg").read_text().split())
