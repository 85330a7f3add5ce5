"""The page in a real browser. Every test also checks that it asks no other host for anything."""

import re
from pathlib import Path
from unittest.mock import ANY

import pytest
from playwright.sync_api import expect

from rxtrading.patterns.file import _FILE_KEYS, _STEP_KEYS
from tests.apps.web.service import (
    ACTIONS,
    DAILY,
    ENDLESS,
    INDUSTRIES,
    OVERBOUGHT,
    RENAMED,
    SECTOR_FILES,
    SPLIT,
    workbook,
)
from tests.support import SAMPLE, cli

expect.set_options(timeout=120_000)


@pytest.fixture
def page(browser, service):
    page, asked, faults = browser.new_page(), [], []
    page.set_default_timeout(120_000)
    page.on("request", lambda request: asked.append(request.url.removeprefix("blob:")))
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda said: "Security Policy" in said.text and faults.append(said.text))
    page.goto(service.url)
    yield page
    page.close()
    assert asked and all(url.startswith(service.url) for url in asked)
    assert faults == []


def pick(page, file, name="mine.csv", field="file", encoding="utf-8"):
    if isinstance(file, str):
        file = {"name": name, "mimeType": "text/csv", "buffer": file.encode(encoding)}
    with page.expect_file_chooser() as dialog:
        page.locator(f"input[name={field}]:visible").click()
    dialog.value.set_files(file)
    expect(page.locator("[aria-busy=true]")).to_have_count(0)


def choose(page, card=0, **columns):
    for field, name in columns.items():
        pickers = page.locator("#files > details").nth(card)
        pickers.locator(f"select[data-field={field}]").select_option(label=name)


def select_by_keys(page, label, typed):
    """Choose from a list as a user does: open it with the mouse, type, and press Enter."""
    page.get_by_role("combobox", name=re.compile(f"^{label}")).click()
    page.keyboard.type(typed)
    page.keyboard.press("Enter")
    expect(page.locator("[aria-busy=true]")).to_have_count(0)


def type_into(page, label, text):
    page.get_by_label(label).click()
    page.keyboard.press("ControlOrMeta+a")
    page.keyboard.type(text)
    page.keyboard.press("Tab")
    expect(page.locator("[aria-busy=true]")).to_have_count(0)


def turn_to(page, task):
    page.get_by_role("radio", name=task).check()


def run(page):
    """Press Run, and give the table's rows."""
    page.get_by_role("button", name="Run").click()
    page.locator("#cancel").wait_for(state="hidden")
    cells = "rows => rows.map(row => [...row.cells].map(cell => cell.textContent))"
    return page.locator("tbody tr").evaluate_all(cells)


def download(page):
    with page.expect_download() as coming:
        page.get_by_role("link", name="Download CSV").click()
    return Path(coming.value.path()).read_text("utf-8-sig")


def test_an_analyst_ticks_rules_sees_the_findings_and_downloads_them(page):
    pick(page, ACTIONS)
    page.get_by_label("no End Of Day on its ex date").uncheck()
    assert [row[:5] for row in run(page)] == [
        ["ACME", "2026-04-17T09:15:00.000", "duplicate", "1", "9"],
        ["DUNE", "2026-04-17T11:30:00.000", "missing_value", "3", "14"],
    ]
    expect(page.get_by_role("status")).to_contain_text("2 findings in corporate-actions.csv")
    assert download(page) == cli("dividends", ACTIONS, "--rules", "1,3,4,5,6").stdout


def test_earnings_are_compared_within_the_industries_of_an_uploaded_map(page):
    page.get_by_role("radio", name="Earnings").check()
    pick(page, ACTIONS)
    assert run(page)[0][:8] == ["ACME", "2026-04-17", "120.00", "6.00", "20.00", ANY, "", ""]
    page.get_by_label("GICS map").set_input_files(INDUSTRIES)
    assert run(page)[0][6:8] == ["Building Products", "17.50"]  # of 120 / 6 and 36 / 2.4


def test_the_pattern_that_the_page_offers_runs_as_it_is(page):
    page.get_by_role("radio", name="Pattern").check()
    pick(page, SAMPLE)
    expected = cli("pattern", OVERBOUGHT, SAMPLE).stdout.splitlines()[1:]
    assert [row[:4] for row in run(page)] == [line.split(",")[:4] for line in expected] != []


def test_a_pasted_pattern_with_many_matches_is_shown_in_part_and_downloaded_whole(page):
    page.get_by_role("radio", name="Pattern").check()
    pick(page, "symbol,time,price\n" + "".join(f"A,{1_700_000_000 + n},1\n" for n in range(1201)))
    page.get_by_label("Pattern, in TOML").fill("window = '1s'\n[[step]]\nwhen = 'close == 1'")
    assert len(run(page)) == 1000
    expect(page.get_by_role("status")).to_contain_text("1,201 matches")
    assert len(download(page).splitlines()) == 1 + 1201


def test_uploaded_text_stays_text_in_the_page_and_in_the_download(page):
    markup = "<img src=x onerror=alert(1)>"
    text = ACTIONS.read_text().replace("ACME", markup).replace("DUNE", "=1+1")
    pick(page, text.replace("Earning", markup, 1), "<i>a.csv")
    assert [row[0] for row in run(page)] == [markup, "=1+1", "BOLT"]
    expect(page.get_by_label("Warnings")).to_contain_text(f"<i>a.csv, line 2: '{markup}'")
    assert page.locator("img, i").count() == 0
    assert "\n'=1+1," in download(page)

    pick(page, text.replace("0.25", markup))
    assert run(page) == []
    expect(page.get_by_role("alert")).to_contain_text(f"'{markup}' is not a number")
    assert page.locator("img").count() == 0


def test_a_mistake_in_the_file_leads_to_the_control_that_settles_it(page):
    pick(page, ACTIONS.read_text().replace("21-JUL-2025", "03/07/2025").replace("#RIC", "Code"))
    run(page)
    expect(page.get_by_role("alert")).to_contain_text("with “symbol” under “Columns”")
    expect(page.get_by_role("alert")).not_to_contain_text("None")
    choose(page, symbol="Code")
    run(page)
    expect(page.get_by_role("alert")).to_contain_text("say which with “Date order”")
    page.get_by_label("Date order").select_option("dmy")
    assert len(run(page)) == 3
    expect(page.get_by_role("alert")).to_be_hidden()


def test_too_large_a_file_and_no_ticked_rule_are_refused(page):
    pick(page, "x" * (2**20 + 1))
    run(page)
    expect(page.get_by_role("alert")).to_contain_text("over 1 MiB")
    for box in page.get_by_role("checkbox").all():
        box.uncheck()
    run(page)
    expect(page.get_by_role("alert")).to_have_text("Tick at least one rule.")


def test_a_run_can_be_cancelled(page):
    page.get_by_role("radio", name="Pattern").check()
    pick(page, SAMPLE)
    page.get_by_label("Pattern, in TOML").fill(ENDLESS)
    page.get_by_role("button", name="Run").click()
    page.get_by_role("button", name="Cancel").click()
    expect(page.get_by_role("status")).to_contain_text("Cancelled")
    expect(page.get_by_role("button", name="Run")).to_be_enabled()


def test_renamed_columns_are_all_shown_at_once_picked_from_the_header_and_none_is_lost(page):
    pick(page, RENAMED)
    expect(page.locator("#files tr").nth(1)).to_contain_text("21-JUL-2025")
    missing = page.locator("select.missing").evaluate_all("all => all.map(it => it.dataset.field)")
    assert missing == ["symbol", "date"]
    choose(page, symbol="Code", date="Tag")
    page.get_by_label("Show").select_option("cleaned")
    assert run(page) == []
    expect(page.get_by_role("alert")).to_contain_text("no column 'Last' or 'EPS Amount' among")
    expect(page.get_by_role("alert")).not_to_contain_text("`")
    choose(page, price="Kurs", eps="Gewinn")
    run(page)
    assert download(page) == cli("dividends", ACTIONS, "--emit", "cleaned").stdout


def test_each_task_and_the_map_keep_their_own_columns_and_encoding(page):
    pick(page, RENAMED)
    choose(page, symbol="Code")
    page.get_by_label("Date order").select_option("mdy")
    turn_to(page, "Earnings")
    pick(page, ACTIONS)
    expect(page.get_by_label("Date order")).to_have_value("")
    pick(page, "Kürzel;Branche\nACME;Geräte\nBOLT;Geräte\n", "map.csv", "map", "cp1252")
    expect(page.locator("#files")).to_contain_text("map.csv is not UTF-8 text")
    select_by_keys(page, "Map's encoding", "West")
    choose(page, 1, symbol="Kürzel", industry="Branche")
    rows = run(page)
    assert rows[0][6:8] == ["Geräte", "17.50"]
    assert [row[4] for row in rows[2:4]] == ["no 12 months of reports", "a loss"]
    turn_to(page, "Dividends")
    expect(page.locator("select[data-field=symbol]")).to_have_value("symbol=Code")
    expect(page.get_by_label("Date order")).to_have_value("mdy")


def test_bars_with_no_symbol_and_an_unusual_volume_are_matched_and_shown_exactly(page):
    turn_to(page, "Pattern")
    pick(page, DAILY.replace("Volume", "Stück"))
    page.get_by_label("Pattern, in TOML").fill("[[step]]\nwhen = 'volume > 100'")
    assert run(page) == []
    expect(page.get_by_role("alert")).to_contain_text(
        "'Stück', name it with “volume” under “Columns”"
    )
    choose(page, volume="Stück")
    expect(page.locator("#files summary")).to_contain_text("bars of mine")
    page.get_by_label("Symbol's name").fill("DAX")
    assert [(row[0], row[-1]) for row in run(page)] == [("DAX", "12345.67"), ("DAX", "12400.00")]


def test_a_download_with_no_header_is_read_once_its_vendor_is_chosen(page):
    turn_to(page, "Pattern")
    pick(page, "2026.03.02,10:03,5,7,4,6,9\n2026.03.02,10:04,6,9,5,8,9\n", "EURUSD.csv")
    expect(page.locator("#files .error")).to_contain_text("“Vendor's layout” set to “mt4-history”")
    page.get_by_label("Vendor's layout").select_option("mt4-history")
    page.get_by_label("Pattern, in TOML").fill("[[step]]\nwhen = 'high == 9 and low == 4'")
    assert [(row[0], row[-1]) for row in run(page)] == [("EURUSD", "8")]


def test_a_split_leads_to_the_control_that_settles_it(page):
    turn_to(page, "Pattern")
    pick(page, SPLIT)
    page.get_by_label("Pattern, in TOML").fill("[[step]]\nwhen = 'close > 0'")
    assert run(page) == []
    expect(page.get_by_role("alert")).to_contain_text("“Adjust for splits” set to “Yes”")
    page.get_by_label("Adjust for splits").select_option(label="Yes")
    assert [row[-1] for row in run(page)] == ["50", "51", "51"]


def test_a_file_that_is_not_for_the_task_is_named_for_what_it_is(page):
    pick(page, "%PDF-1.7\n\xe2\xe3\0", "report.pdf", encoding="latin-1")
    expect(page.locator("#files .error")).to_contain_text("report.pdf seems to be a PDF document")
    pick(page, ACTIONS.read_text().splitlines()[0])
    run(page)
    expect(page.get_by_role("status")).to_contain_text("Nothing was read from mine.csv")
    expect(page.get_by_label("Warnings")).to_have_text("mine.csv has a header and no rows")
    turn_to(page, "Pattern")
    pick(page, ACTIONS)
    expect(page.locator("#files .error")).to_contain_text("the Dividends and Earnings tasks take")


def test_sector_alerts_come_from_logs_in_the_order_of_their_names(page):
    turn_to(page, "Sectors")
    pick(page, SECTOR_FILES["file"][::-1])
    for field in ("map", "renames"):
        pick(page, SECTOR_FILES[field], field=field)
    page.get_by_label("Fewest days").fill("1")
    run(page)
    expect(page.get_by_role("alert")).to_contain_text("“Fewest days” must be")
    page.get_by_label("Fewest days").fill("")
    assert [row[:5] for row in run(page)] == [
        ["Energy", "2024-11-04T09:31:00.000-05:00", "1", "2400", "600"]
    ]


def test_a_typed_pattern_outlasts_a_reload_and_going_back(page):
    turn_to(page, "Pattern")
    page.get_by_label("Pattern, in TOML").fill("# mine")
    page.reload()
    expect(page.get_by_label("Pattern, in TOML")).to_have_value("# mine")
    page.get_by_role("link", name="OpenAPI").click()
    # A click only begins the navigation, and the browser cannot go back in the middle of one.
    page.wait_for_url("**/openapi.json")
    expect(page.locator("body")).to_contain_text("/api/pattern")
    page.go_back()
    expect(page.get_by_label("Pattern, in TOML")).to_have_value("# mine")
    expect(page.get_by_role("radio", name="Pattern")).to_be_checked()


def test_the_help_names_every_key_and_lists_the_indicators(page):
    turn_to(page, "Pattern")
    page.get_by_text("How to write a pattern").click()
    expect(page.locator(".indicators")).to_contain_text("bbands")
    code = " ".join(page.locator(".help > div > dl").locator("dt, code").all_inner_texts())
    assert {*_FILE_KEYS, *_STEP_KEYS} - {"step"} <= {*re.findall(r"\w+", code)}


def test_the_focus_stays_on_run_and_a_changed_setting_takes_the_result_away(page):
    pick(page, ACTIONS)
    assert len(run(page)) == 3
    expect(page.get_by_role("button", name="Run")).to_be_focused()
    page.get_by_label("no End Of Day on its ex date").uncheck()
    expect(page.get_by_role("status")).to_contain_text("The settings have changed")
    assert page.locator("tbody tr").count() == 0
    expect(page.get_by_role("link", name="Download CSV")).to_be_hidden()


def test_nothing_sticks_out_of_a_narrow_window(page):
    page.set_viewport_size({"width": 320, "height": 640})
    pick(page, ACTIONS.read_text(), "x" * 90 + ".csv")
    run(page)
    page.locator("#files summary").click()
    for task in ("Dividends", "Earnings", "Pattern", "Sectors"):
        turn_to(page, task)
        assert page.evaluate("document.documentElement.scrollWidth") == 320, task


def test_each_workbook_offers_its_sheets_and_the_chosen_one_is_read(page, tmp_path):
    text, classes = ACTIONS.read_text(), INDUSTRIES.read_text()
    actions = workbook(tmp_path / "a.xlsx", {"Old": text, "New ": text.replace("DUNE", "SAND")})
    pick(page, actions)
    expect(page.locator("#files .error")).to_contain_text("say which with “Sheet”")
    select_by_keys(page, "Sheet", "New")
    assert [row[0] for row in run(page)] == ["ACME", "SAND", "BOLT"]

    turn_to(page, "Earnings")
    pick(page, ACTIONS)
    expect(page.get_by_role("combobox", name="Sheet")).to_have_count(0)
    sheets = {"Old": classes, "New": classes.replace("Building Products", "Tools")}
    pick(page, workbook(tmp_path / "m.xlsx", sheets), field="map")
    assert run(page) == []
    expect(page.get_by_role("alert")).to_contain_text("say which with “Map's sheet”")
    select_by_keys(page, "Map's sheet", "New")
    assert run(page)[0][6:8] == ["Tools", "17.50"]

    turn_to(page, "Pattern")
    pick(page, workbook(tmp_path / "p.xlsx", {"A": DAILY, "B": DAILY.replace("12400", "12401")}))
    select_by_keys(page, "Sheet", "B")
    type_into(page, "Pattern, in TOML", "[[step]]\nwhen = 'volume > 800'")
    assert [row[-1] for row in run(page)] == ["12401"]


def test_how_to_read_one_file_is_not_applied_to_the_next(page):
    turn_to(page, "Pattern")
    type_into(page, "Pattern, in TOML", "[[step]]\nwhen = 'close > 0'")
    pick(page, "time,price\n03/02/2026 10:00,5\n")
    select_by_keys(page, "Date order", "mdy")
    type_into(page, "Symbol's name", "DAX")
    page.get_by_label("Skip bad rows").click()
    assert [(row[0], row[1][:10]) for row in run(page)] == [("DAX", "2026-03-02")]

    rows = "A,02/03/2026 10:00,1\nB,02/03/2026 10:00,2\nC,13/03/2026 10:00,3\n"
    pick(page, f"symbol,time,price\n{rows}", "next.csv")
    expect(page.get_by_label("Skip bad rows")).not_to_be_checked()
    found = sorted((row[0], row[1][:10]) for row in run(page))
    assert found == [("A", "2026-03-02"), ("B", "2026-03-02"), ("C", "2026-03-13")]


def test_going_back_leaves_no_setting_for_the_next_file(page):
    text = ACTIONS.read_text().replace("17-APR-2026", "17.04.2026")
    pick(page, ACTIONS)
    select_by_keys(page, "Date order", "mdy")
    page.get_by_role("link", name="OpenAPI").click()
    page.wait_for_url("**/openapi.json")
    expect(page.locator("body")).to_contain_text("/api/pattern")
    page.go_back()
    pick(page, text)
    assert run(page)[0][:2] == ["ACME", "2026-04-17T09:15:00.000"]


@pytest.mark.parametrize("task", ["Earnings", "Sectors"])
def test_a_map_is_led_to_its_own_encoding_and_columns(page, task):
    turn_to(page, task)
    pick(page, ACTIONS if task == "Earnings" else SECTOR_FILES["file"])
    pick(page, "Symbol;Sector\nACME;Geräte\n", "map.csv", "map", "cp1252")
    expect(page.locator("#files .error:visible")).to_contain_text("with “Map's encoding”")
    run(page)
    expect(page.get_by_role("alert")).to_contain_text("with “Map's encoding”")
    select_by_keys(page, "Map's encoding", "West")
    expect(page.locator("#files")).to_contain_text("Geräte")

    pick(page, "Papier;Branche\nACME;Geräte\n", "next.csv", "map")
    expect(page.locator("#files")).to_contain_text("Geräte")
    run(page)
    expect(page.get_by_role("alert")).to_contain_text("“symbol” under the map's “Columns”")
    choose(page, 1, symbol="Papier")
    run(page)
    expect(page.get_by_role("alert")).to_contain_text("name with the map's “Columns”")
    expect(page.locator("select.missing")).to_have_count(5)
    choose(page, 1, sector="Branche")
    expect(page.locator("select.missing")).to_have_count(0)
    run(page)
    expect(page.get_by_role("alert")).to_be_hidden()


def test_an_indicator_copied_from_the_help_runs_and_a_last_line_is_numbered(page):
    turn_to(page, "Pattern")
    pick(page, SAMPLE)
    page.get_by_text("How to write a pattern").click()
    page.get_by_text("The indicators").click()
    listed = page.locator(".indicators dt", has_text="bbands").inner_text()
    text = f'[indicators]\nb = "{listed}"\n[[step]]\nwhen = "close > b_upper'
    type_into(page, "Pattern, in TOML", text)
    run(page)
    expect(page.get_by_role("alert")).to_contain_text("at line 4")
    type_into(page, "Pattern, in TOML", text + '"')
    assert run(page)


def test_everyday_headers_and_german_dates_need_no_setting(page):
    text = ACTIONS.read_text().replace("#RIC,Date[L],Time[L]", "Ticker,Date,Time")
    pick(page, text.replace("21-JUL-2025", "21.07.2025").replace("19-JAN-2026", "05.01.2026"))
    expect(page.locator("select.missing")).to_have_count(0)
    select_by_keys(page, "Show", "The cl")
    assert [row[1] for row in run(page)[0:4:3]] == ["2025-07-21", "2026-01-05"]


def test_advice_about_rules_names_those_to_tick(page):
    pick(page, ACTIONS.read_text().replace("Payment Status", "State"))
    run(page)
    expect(page.get_by_role("alert")).to_contain_text("with only 1, 2, 3, 4, 6 ticked")


def test_an_unticked_rule_is_not_blamed_on_the_reports(page):
    turn_to(page, "Earnings")
    pick(page, ACTIONS)
    page.get_by_label("Two reports of 6 months").press("Space")
    assert run(page)[1][:5:4] == ["BOLT", "no ticked rule fits"]


@pytest.mark.parametrize(
    ("task", "files"),
    [
        ("Dividends", {"file": ACTIONS}),
        ("Earnings", {"file": ACTIONS, "map": INDUSTRIES}),
        ("Pattern", {"file": SAMPLE}),
        ("Sectors", SECTOR_FILES),
    ],
)
def test_every_column_of_a_result_is_in_sight_at_1280_px(page, task, files):
    page.set_viewport_size({"width": 1280, "height": 800})
    turn_to(page, task)
    for field, file in files.items():
        pick(page, file, field=field)
    assert run(page)
    assert page.locator("#table").evaluate("it => it.scrollWidth - it.clientWidth") == 0
