import csv
import json
import signal
from pathlib import Path

from playwright.sync_api import expect

from edge.records import read_records, reading
from tests.support.commands import Listener, station
from tests.web.running import PIN, running, until

ODD = "<script>document.title=1</script>"


def press(page, name):
    page.get_by_role("button", name=name, exact=True).last.click()


def stones(folder, after=0):
    return [row for row in read_records(folder) if row["source"] == "stone" and row["part"] > after]


def test_unknown_parts_are_labelled_taught_and_sorted_with_none_lost(tmp_path, page):
    path = station(tmp_path, "rendered", camera="max_delay_ms = 10000", rest=f'[dashboard]\npin = "{PIN}"')
    with running(path) as line:
        asked = []
        page.on("request", lambda request: asked.append(request.url))
        page.goto(line.url)
        expect(page.locator("#state")).to_have_text("Running")
        expect(page.locator("#latest")).to_contain_text("Unlike anything taught")
        expect(page.locator("#picture-note")).to_be_empty()
        press(page, "Start a lot")
        page.get_by_role("textbox").fill("=1+1 ../<b>x")
        press(page, "Set the lot")
        expect(page.locator("#lot")).to_have_text("Lot =1+1 ../<b>x")

        def unknown_stones():
            shown = {row["part"] for row in reading.pictures(line.records, "unknown")}
            return [row["part"] for row in stones(line.records) if row["part"] in shown]

        until(lambda: len(unknown_stones()) >= 10)
        chosen = unknown_stones()[-10:]
        page.get_by_role("link", name="Gallery", exact=True).click()
        press(page, "Unknown")
        for part in chosen:
            page.locator("#pictures .part", has_text=f"#{part} ·").click()
        press(page, "New class…")
        for guess in ("1", PIN):
            for digit in guess:
                press(page, digit)
            press(page, "Unlock")
            if guess != PIN:
                expect(page.get_by_role("dialog")).to_contain_text("That is not the PIN")
        page.get_by_label("New class").get_by_role("textbox").fill(ODD)
        press(page, "Add the class")
        expect(page.locator("#waiting")).to_have_text(f"10 × {ODD}")  # noqa: RUF001
        press(page, "Teach")
        press(page, "Outlet 4")
        expect(page.locator("dialog tr", has_text=ODD)).to_contain_text("0 of 10 right")
        press(page, "Use it")
        expect(page.locator("#waiting")).to_have_text("Nothing")

        old = next(read_records(line.records))["model"]
        changed = until(lambda: next((row for row in read_records(line.records) if row["model"] != old), None))
        until(lambda: len(stones(line.records, changed["part"])) >= 20)
        outlets = [row["outlet"] for row in stones(line.records, changed["part"])[:20]]
        assert outlets.count(4) >= 15 and set(outlets) <= {0, 4}
        page.get_by_role("link", name="Counts").click()
        press(page, "Lots")
        expect(page.locator("#period")).to_have_text("Lot =1+1 ../<b>x")
        expect(page.locator("#by-class")).to_contain_text(ODD)
        with page.expect_download() as download:
            page.get_by_role("link", name="Export CSV").click()
        assert download.value.suggested_filename == "records-lot-1-1-b-x.csv"
        table = csv.DictReader(Path(download.value.path()).read_text("utf-8-sig").splitlines())
        assert {row["lot"] for row in table} == {"'=1+1 ../<b>x"}

        page.get_by_role("link", name="Set-up").click()
        press(page, "Go back one change")
        until(lambda: stones(line.records)[-1]["model"] == old)
        assert reading.waiting_labels(line.records) == {ODD: 10}
        page.get_by_role("link", name="Log").click()
        for text in ("A wrong PIN", f"Taught 10 of {ODD!r}", "Went back"):
            expect(page.locator("#audit")).to_contain_text(text)
        assert page.locator("script").count() == 1
        assert all(url.startswith((line.url, "data:")) for url in asked)

        line.process.send_signal(signal.SIGTERM)
        summary = json.loads(line.process.stdout.read())
        expect(page.locator("#state")).to_have_text("No answer from the station")
    rows = list(read_records(line.records))
    assert [row["part"] for row in rows] == list(range(1, summary["parts"] + 1))
    assert {row["outcome"] for row in rows} == {"sorted", "unknown"}


def test_a_text_link_is_shown_as_unsupervised_and_without_a_pin_nothing_is_taught(tmp_path, page):
    listener = Listener()
    rest = f'[controller]\nport = "{listener.port}"\nprotocol = "text"\n[dashboard]\npassword = "long enough"'
    with running(station(tmp_path, "rendered", rest=rest)) as line:
        page.goto(line.url.replace("//", "//anyone:long%20enough@") + "#gallery")
        expect(page.get_by_text("Unsupervised link")).to_be_visible()
        expect(page.locator("#gallery-page .advice")).to_contain_text("add pin =")
        expect(page.locator("#teach")).to_be_hidden()
        press(page, "Pause")
        expect(page.locator("#state")).to_have_text("Paused")
        press(page, "Resume")
        expect(page.locator("#state")).to_have_text("Running")
    assert listener.lines()
