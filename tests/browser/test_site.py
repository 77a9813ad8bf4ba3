"""What `make site` has built, in Chromium. Only Pyodide's address is changed, to that of the local distribution."""

import http.server
import json
import threading

import pytest

from docs.build_course import SITE
from tests.browser import distribution

pytestmark = pytest.mark.skipif(
    not (distribution.READY.exists() and (SITE / "course").exists()), reason="needs `make site pyodide`"
)


class Handler(http.server.SimpleHTTPRequestHandler):
    def translate_path(self, path):
        self.directory = str(distribution.HOME.parent if path.startswith("/pyodide/") else SITE)
        return super().translate_path(path)

    def do_GET(self):
        if self.path.partition("?")[0] != "/course/jupyter-lite.json":
            return super().do_GET()
        settings = json.loads((SITE / "course/jupyter-lite.json").read_text("utf-8"))
        (kernel,) = settings["jupyter-config-data"]["litePluginSettings"].values()
        kernel["pyodideUrl"] = "/pyodide/pyodide.mjs"
        self.send_response(200)
        self.end_headers()
        return self.wfile.write(json.dumps(settings).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def address():
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


# These are the notebooks that plot nothing.
@pytest.mark.parametrize("number, steps", [(1, True), (2, True), (7, False), (11, True)])
@pytest.mark.slow
def test_a_link_in_the_manual_opens_a_notebook_that_runs(page, address, number, steps):
    page.set_default_timeout(240_000)
    page.goto(f"{address}/course.html")
    page.get_by_role("link", name=str(number), exact=True).click()
    page.get_by_text("Python (Pyodide) | Idle").wait_for()
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.get_by_role("menuitem", name="Run All Cells", exact=True).click()

    cells = json.loads(next(SITE.glob(f"course/files/{number}-*")).read_text("utf-8"))["cells"]
    last = sum(cell["cell_type"] == "code" for cell in cells)
    errors = page.locator(".jp-RenderedText[data-mime-type='application/vnd.jupyter.stderr']", has_text="Traceback")
    page.locator(".jp-InputPrompt", has_text=f"[{last}]").or_(errors).first.wait_for(state="attached")
    assert errors.all_text_contents() == []
    assert page.locator(".jp-OutputArea-output", has_text="Not solved yet").count() == 2
    if steps:
        view = page.locator(".kaiten-explain").first
        view.get_by_role("button", name="Next").click()
        assert not view.locator("[data-step]:visible").inner_text().startswith("Step 1 ")
