import csv
import gzip
import io
import itertools
import json
import select
import shutil
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import httpx
import pytest

from tests.apps.web.service import ACTIONS, ENDLESS, INDUSTRIES, OVERBOUGHT, SECTOR_FILES, running
from tests.support import ROOT, SAMPLE, cli, doc_blocks, environment, need, wait_until
from tests.test_docs import assert_shown

pytestmark = pytest.mark.slow

MIB = 1 << 20
PART = b'--x\r\nContent-Disposition: form-data; name="file"; filename="a.csv"\r\n\r\n'


def ask(service, method, path, **options):
    return httpx.request(method, service.url + path, timeout=120, trust_env=False, **options)


def post(service, kind, file=ACTIONS, *, uploads=None, headers=None, **fields):
    files = {"file": file, **(uploads or {})}
    for field, each in files.items():
        files[field] = each if isinstance(each, tuple) else (each.name, each.read_bytes())
    return ask(service, "POST", f"/api/{kind}", files=files, data=fields, headers=headers)


@contextmanager
def begun(service, head, path="/api/dividends"):
    """A connection on which a request's head has been sent."""
    with socket.create_connection(("127.0.0.1", httpx.URL(service.url).port), 60) as connection:
        lines = [f"POST {path} HTTP/1.1", "Host: localhost", head]
        lines += ["Content-Type: multipart/form-data; boundary=x", "", ""]
        connection.sendall("\r\n".join(lines).encode())
        yield connection


def runs(service):
    return list(service.scratch.glob("rxtrading-*"))


def test_the_rules_are_listed(service):
    listed = ask(service, "GET", "/api/rules").json()
    assert [rule["number"] for rule in listed["dividends"]] == [1, 2, 3, 4, 5, 6]
    assert listed["earnings"][1] == {"number": 2, "description": "Two reports of 6 months"}
    assert listed["max_upload_bytes"] == MIB


def test_openapi_describes_each_upload_and_no_viewer_is_served(service):
    described = ask(service, "GET", "/openapi.json").json()
    for kind, field in [("dividends", "emit"), ("earnings", "map"), ("pattern", "pattern")]:
        body = described["paths"][f"/api/{kind}"]["post"]["requestBody"]["content"]
        name = body["multipart/form-data"]["schema"]["$ref"].rpartition("/")[2]
        assert {"file", field} <= set(described["components"]["schemas"][name]["properties"])
    assert [ask(service, "GET", path).status_code for path in ("/docs", "/redoc")] == [404, 404]


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ([], [(1, 9), (3, 14), (2, 11)]),
        ("3", [(3, 14)]),
        (["1,5", "6"], [(1, 9), (1, 12)]),  # without rule 4, market levels make no difference
    ],
)
def test_the_chosen_rules_run_on_the_upload_and_nothing_is_kept(service, rules, expected):
    result = post(service, "dividends", rules=rules).json()
    assert [(row["rule"], row["line"]) for row in result["rows"]] == expected
    assert (result["total"], result["counts"]["events"]) == (len(expected), 33)
    assert list(service.scratch.iterdir()) == []


@pytest.mark.parametrize(
    ("kind", "fields", "command"),
    [
        ("dividends", {"emit": "cleaned"}, [ACTIONS, "--emit", "cleaned"]),
        (
            "earnings",
            {"uploads": {"map": INDUSTRIES}, "level": "sector"},
            [ACTIONS, "--map", INDUSTRIES, "--level", "sector"],
        ),
        (
            "pattern",
            {
                "file": ("ticks.gz", gzip.compress(SAMPLE.read_bytes().replace(b"price", b"Kurs"))),
                "uploads": {"pattern": OVERBOUGHT},
                "column": "price=Kurs",
                "timezone": "Asia/Tokyo",
            },
            [OVERBOUGHT, SAMPLE, "--timezone", "Asia/Tokyo"],
        ),
    ],
)
def test_csv_is_what_the_command_line_writes(service, kind, fields, command):
    response = post(service, kind, format="csv", **fields)
    assert response.text == cli(kind, *command).stdout
    summary = json.loads(response.headers["rxtrading-summary"])
    assert summary["total"] == response.text.count("\n") - 1 > 10


def test_sector_alerts_are_what_the_command_line_writes(service):
    logs, map, renames = SECTOR_FILES.values()
    uploads = [*(("file", log) for log in logs), ("map", map), ("renames", renames)]
    files = [(field, (path.name, path.read_bytes())) for field, path in uploads]
    response = ask(service, "POST", "/api/sectors", files=files, data={"format": "csv"})
    assert response.text == cli("sectors", *logs, "--map", map, "--renames", renames).stdout
    assert "\nEnergy,2024-11-04T09:31" in response.text


def test_a_run_that_takes_too_much_memory_is_ended_and_the_service_goes_on(tmp_path):
    header, *_, close = ACTIONS.read_bytes().splitlines(keepends=True)
    file = "a.csv.gz", gzip.compress(header + close * 2_000_000)  # all are held until the end
    with running(tmp_path, "--max-memory", "250", "--time-limit", "1h") as service:
        response = post(service, "dividends", file, emit="cleaned")
        assert (response.status_code, runs(service)) == (422, [])
        assert "over 250 MiB of memory" in response.text
        assert post(service, "dividends").json()["total"] == 3


def test_a_formula_is_text_in_csv_and_unchanged_in_json(service):
    file = "a.csv", ACTIONS.read_bytes().replace(b"ACME", b"=1+1")
    result = post(service, "dividends", file, format="preview").json()
    assert result["rows"][0]["symbol"] == "=1+1"
    assert next(csv.DictReader(io.StringIO(result["csv"])))["symbol"] == "'=1+1"


def test_drops_and_warnings_come_back_under_the_uploads_own_name(service):
    text = ACTIONS.read_bytes().replace(b"0.45", b"").replace(b"End Of Day", b"Close", 1)
    result = post(service, "earnings", ("../mine.csv", text)).json()
    assert result["dropped"] == {"earnings with no amount, length or end date": 1}
    assert result["warnings"][0].startswith("../mine.csv, line 15: 'Close' is none of")
    assert list(service.scratch.iterdir()) == []


@pytest.mark.parametrize(
    ("kind", "fields", "message"),
    [
        ("dividends", {"file": ("a.csv", b"")}, "a.csv is empty"),
        ("dividends", {"rules": "one"}, "rules: Input should be a valid integer"),
        ("dividends", {"rule": "1"}, "rule: there is no such field"),
        ("dividends", {"column": "Ticker"}, "column: write each as in symbol=Ticker"),
        ("earnings", {"map": str(INDUSTRIES)}, "map: upload the file itself"),
        ("pattern", {}, "pattern: Field required"),
        ("pattern", {"file": SAMPLE, "pattern": str(OVERBOUGHT)}, "pattern: give the text of a"),
    ],
)
def test_a_mistake_gets_one_sentence(service, kind, fields, message):
    response = post(service, kind, **fields)
    assert (response.status_code, response.json()["detail"][: len(message)]) == (422, message)


@pytest.mark.parametrize("body", ["data", "json"])
def test_a_path_or_url_is_never_taken_for_a_file(service, body):
    for place in (str(ACTIONS), f"{service.url}/api/rules"):
        response = ask(service, "POST", "/api/dividends", **{body: {"file": place}})
        assert "no path or URL is taken" in response.json()["detail"]


@pytest.mark.parametrize("header", [{"Host": "other.invalid"}, {"Origin": "http://other.invalid"}])
def test_another_sites_page_is_refused(service, header):
    assert post(service, "dividends", headers=header).status_code == 403


def test_an_upload_that_states_too_great_a_length_is_refused_before_it_is_sent(service):
    with begun(service, f"Content-Length: {MIB + 1}") as connection:
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_an_upload_of_unstated_length_is_refused_when_it_passes_the_limit(service):
    chunk = PART + b"x" * MIB
    with begun(service, "Transfer-Encoding: chunked") as connection:
        connection.sendall(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        assert connection.recv(100).startswith(b"HTTP/1.1 413")


def test_a_result_past_the_limit_is_refused(service):
    pattern = f"name = '{'x' * 50_000}'\nwindow = '1s'\n[[step]]\nwhen = 'close > 0'"
    assert "result is over 64 MiB" in post(service, "pattern", SAMPLE, pattern=pattern).text


def test_a_long_run_and_a_stalled_upload_are_ended(tmp_path):
    with running(tmp_path, "--time-limit", "1s") as service:
        assert "the run took over 1 s" in post(service, "pattern", SAMPLE, pattern=ENDLESS).text
        with begun(service, "Content-Length: 1000") as connection:
            assert connection.recv(100).startswith(b"HTTP/1.1 408")
        assert runs(service) == []


def test_runs_past_the_queue_are_refused_and_those_whose_clients_leave_are_given_up(tmp_path):
    body = PART + SAMPLE.read_bytes() + b"\r\n--x\r\n"
    body += f'Content-Disposition: form-data; name="pattern"\r\n\r\n{ENDLESS}\r\n--x--'.encode()
    with running(tmp_path, "--time-limit", "1h") as service:
        with ExitStack() as stack:
            head = f"Content-Length: {len(body)}"
            clients = [stack.enter_context(begun(service, head, "/api/pattern")) for _ in range(19)]
            for client in clients:
                client.sendall(body)
            (refused,) = select.select(clients, [], [], 60)[0]
            assert refused.recv(100).startswith(b"HTTP/1.1 503")
            wait_until(lambda: len(runs(service)) == 2)
        wait_until(lambda: not runs(service))
        assert post(service, "dividends").json()["total"] == 3


@pytest.mark.parametrize("inherited", [signal.SIG_DFL, signal.SIG_IGN], ids=["plain", "with &"])
def test_an_interrupt_ends_the_service_and_its_run_cleanly(tmp_path, request, inherited):
    ours = signal.signal(signal.SIGINT, inherited)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, ours))
    with running(tmp_path) as service, ThreadPoolExecutor() as threads:
        response = threads.submit(post, service, "pattern", SAMPLE, pattern=ENDLESS)
        wait_until(lambda: runs(service))
        service.process.send_signal(signal.SIGINT)
        assert service.process.wait(60) == 130
        assert (response.result().status_code, runs(service)) == (503, [])


def test_a_run_ends_and_clears_up_when_the_service_is_killed(tmp_path):
    with running(tmp_path) as service, ThreadPoolExecutor() as threads:
        threads.submit(post, service, "pattern", SAMPLE, pattern=ENDLESS)
        wait_until(lambda: list(tmp_path.glob("*/pattern")))
        assert post(service, "dividends").is_success  # by now the first run has its process
        service.process.kill()
        wait_until(lambda: not runs(service))


def test_a_port_in_use_is_named(service):
    address = service.url.removeprefix("http://")
    done = cli("web", "--port", address.partition(":")[2])
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert f"cannot listen on {address}" in done.stderr


@pytest.mark.parametrize("wrong", ["--port=70000", "--max-upload=0", "--time-limit=x", "--host="])
def test_a_wrong_call_exits_with_2(wrong):
    done = cli("web", wrong, timeout=60)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1)


def test_without_the_extra_it_says_what_to_install():
    script = "import sys; sys.modules['fastapi'] = None; import rxtrading.cli.main as m; "
    command = [sys.executable, "-c", script + "sys.exit(m.main(['web']))"]
    done = subprocess.run(command, capture_output=True, text=True, env=environment(), timeout=60)
    assert (done.returncode, "needs the web extra" in done.stderr) == (1, True)


def test_the_requests_in_the_manual_give_what_it_shows(service):
    need(shutil.which("curl"), "curl")
    blocks = doc_blocks("docs/web.md")
    requests = [pair for pair in itertools.pairwise(blocks) if pair[0].code.startswith("curl")]
    assert len(requests) == 2
    for request, shown in requests:
        command = request.code.replace("http://127.0.0.1:8000", service.url)
        env = environment(no_proxy="*")
        printed = subprocess.check_output(command, shell=True, cwd=ROOT, text=True, env=env)
        assert_shown(shown.code, printed)
