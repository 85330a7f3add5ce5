import pytest


@pytest.fixture
def show(browser, tmp_path):
    """Open a page in a browser. It must raise no error, and ask for nothing but itself."""
    page, asked, faults = browser.new_page(has_touch=True), [], []
    page.set_default_timeout(120_000)
    page.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda said: said.type == "error" and faults.append(said.text))
    file = tmp_path / "report.html"

    def open_page(write, ready="#caption:not(:empty)"):
        write(file)
        page.goto(file.as_uri())
        if ready:
            page.wait_for_selector(ready)
        return page

    yield open_page
    page.close()
    assert (set(asked), faults) == ({file.as_uri()}, [])
