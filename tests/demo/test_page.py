"""The served page, through a real browser and through its API."""

import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.request import urlopen

import pytest
from gradio_client import Client
from playwright.sync_api import expect, sync_playwright
from serving import free_port, serving
from tiny import CORPUS

from optimus_hf.demo.actions import Actions

ROOT = Path(__file__).parents[2]
A, B, C = CORPUS[0], CORPUS[-1], CORPUS[1234]
MARKUP = "<img src=x onerror=hit=1><b>x"
CHROMIUM_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def url(trained, tmp_path_factory):
    port = free_port()
    argv = sys.executable, "-m", "optimus_hf", "demo", "--model", trained, "--port", str(port), "--device", "cpu"
    with serving(argv, tmp_path_factory.mktemp("demo"), GRADIO_SERVER_NAME="localhost") as url:
        assert url == f"http://127.0.0.1:{port}/"
        yield url


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS)


@pytest.fixture
def page(browser, url):
    page, elsewhere = browser.new_page(), []
    page.route(lambda to: not to.startswith(url), lambda route: (elsewhere.append(route.request.url), route.abort()))
    page.goto(url)
    yield page
    page.close()
    assert elsewhere == []


def box(page, label):
    return page.locator("label", has=page.get_by_text(label, exact=True)).get_by_role("textbox")


def use(page, tab, button, **typed):
    page.get_by_role("tab", name=tab).click()
    expect(page.get_by_role("button", name=button)).to_be_visible()
    # A tab that is still being built forgets what is typed.
    page.evaluate("new Promise(done => requestIdleCallback(() => done()))")
    for label, text in typed.items():
        box(page, label.replace("_", " ")).fill(text)
    page.get_by_role("button", name=button).click()


def test_every_tab_gives_the_models_answer(page, space):
    use(page, "Interpolate", "Show the path", From=A, To=B)
    expect(box(page, "The path")).to_have_value("\n".join(space.interpolate(A, B)))
    expect(box(page, "At that position")).to_have_value(space.reconstruct(A)[0])
    page.get_by_role("slider", name="Position").press("End")
    expect(box(page, "At that position")).to_have_value(space.reconstruct(B)[0])

    use(page, "Reconstruct", "Encode, then decode", Sentence_to_reconstruct=C)
    expect(box(page, "Reconstruction")).to_have_value(space.reconstruct(C)[0])
    expect(box(page, "Changed words, in brackets")).to_have_value(Actions(space).changes(C, space.reconstruct(C)[0]))
    use(page, "Analogy", "Complete the analogy", A=A, B=B, C=C)
    expect(box(page, "A is to B as C is to")).to_have_value(space.analogy(A, B, C))
    use(page, "Edit", "Apply the attribute", Without_the_attribute=A, With_the_attribute=B, Sentence_to_edit=C)
    expect(box(page, "Edited")).to_have_value(space.edit(C, space.direction(A, B), 1.5)[0])

    page.get_by_role("tab", name="Sample").click()
    expect(page.get_by_role("spinbutton", name="Seed")).to_have_value("")
    page.get_by_role("spinbutton", name="Seed").fill("3")
    page.get_by_role("button", name="Write new sentences").click()
    expect(box(page, "Samples")).to_have_value("\n".join(space.sample(8, seed=3)))
    use(page, "Map", "Draw the map", Sentences_to_map="\n".join([A, B, MARKUP]))
    expect(page.locator('img[src^="data:image/png"]')).to_be_visible()


def test_markup_stays_text(page, space):
    use(page, "Reconstruct", "Encode, then decode", Sentence_to_reconstruct=MARKUP)
    expect(box(page, "Reconstruction")).to_have_value(space.reconstruct(MARKUP)[0])
    use(page, "Reconstruct", "Encode, then decode", Sentence_to_reconstruct=MARKUP + " dog" * 60)
    expect(page.get_by_test_id("toast-body")).to_contain_text(MARKUP)  # the refusal quotes it
    assert page.evaluate("[window.hit, document.querySelectorAll('img[src=x]').length]") == [None, 0]


def test_twenty_requests_at_once_get_their_own_answers(url, space):
    client = Client(url, verbose=False, analytics_enabled=False)
    requests = [("/sample", 3, seed) for seed in range(10)] + [("/reconstruct", text) for text in CORPUS[::384]]
    expected = ["\n".join(space.sample(3, seed)) for seed in range(10)] + space.reconstruct(CORPUS[::384])
    assert len(set(expected)) == 20
    with ThreadPoolExecutor(20) as pool:
        assert list(pool.map(lambda request: client.predict(*request[1:], api_name=request[0]), requests)) == expected
    assert client.config["analytics_enabled"] is False
    with pytest.raises(Exception, match="maximum"):
        client.predict(A, B, 10**9, api_name="/interpolate")


@pytest.mark.slow
def test_the_space_runs(trained):
    variables = {"MODEL": str(trained), "GRADIO_SERVER_PORT": str(free_port())}
    with serving([sys.executable, "app.py"], ROOT / "examples/space", **variables) as url:
        assert b"Show the path" in urlopen(f"{url}config").read()
    requirements = (ROOT / "examples/space/requirements.txt").read_text().split()
    assert set(requirements) <= set((ROOT / "setup.cfg").read_text().split())
