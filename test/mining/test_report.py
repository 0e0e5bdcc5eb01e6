"""The report in a real browser, and the review that it saves."""

import json
import os
import shutil
from pathlib import Path

import pytest
from footage import make_video
from paint import BLUE, GREEN, RED, road
from selenium import webdriver
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.ui import WebDriverWait

from lucc_perception.frames.images import write_image
from lucc_perception.mining.review import read_review

pytestmark = pytest.mark.slow
MARKUP = "<img src=x onerror=alert(1)>\"'{{ 7 }}<"


@pytest.fixture
def browser(tmp_path, request):
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not chromium or not driver:
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    for flag in (
        *("headless", "disable-gpu", "disable-quic", "no-first-run", "disable-sync"),
        *("disable-background-networking", "disable-component-update", "disable-dev-shm-usage"),
        *("host-resolver-rules=MAP * ~NOTFOUND", "no-proxy-server", "window-size=1280,1000"),
        *["no-sandbox"] * (os.geteuid() == 0),
    ):
        options.add_argument(f"--{flag}")
    preferences = {"download.default_directory": str(tmp_path / "saved")}
    options.add_experimental_option("prefs", preferences | getattr(request, "param", {}))
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as opened:
        yield opened


@pytest.fixture
def events(mine, tmp_path):
    """Three groups: red, green, and three of blue."""
    folder = tmp_path / "in"
    make_video(folder / f"{MARKUP}.mp4", [road(n, (RED, 230, 170, 50)) for n in range(15)])
    write_image(folder / "green.png", road(0, (GREEN, 230, 170, 40)))
    for n in range(3):
        write_image(folder / f"blue{n}.png", road(n, (BLUE, 230, 170, 30)))
    return mine(folder)[1]


def test_a_person_marks_with_keys_and_saves_a_review_that_learning_reads(events, browser, tmp_path):
    page = shutil.copy(tmp_path / "out/report.html", tmp_path / "alone.html")
    browser.get(page.as_uri())
    cards = browser.find_elements(By.TAG_NAME, "article")
    assert len(cards) == 3
    assert MARKUP in cards[0].text
    assert "Seen 3 times" in cards[2].text
    loaded = "return [...document.images].every(image => image.naturalWidth > 0)"
    WebDriverWait(browser, 60).until(lambda _: browser.execute_script(loaded))

    browser.find_element(By.TAG_NAME, "body").send_keys("rffku")
    cards[2].find_elements(By.TAG_NAME, "input")[1].click()
    browser.refresh()
    assert browser.find_element(By.ID, "count").text == "2 of 3 marked"
    browser.find_element(By.TAG_NAME, "body").send_keys("s")
    saved = tmp_path / "saved/review.json"
    WebDriverWait(browser, 60).until(lambda _: saved.exists() and saved.stat().st_size)
    assert [(mark.recording, mark.real) for mark in read_review(saved).marks] == [
        (events[place]["source"], place == 0) for place in (0, 2, 3)
    ]
    assert not [line for line in browser.get_log("browser") if line["level"] == "SEVERE"]


class Page:
    """The report of `events`, as a person uses it."""

    def __init__(self, browser, folder):
        self.browser, self._folder = browser, folder
        self.open()

    def open(self, height=1000):
        self.browser.set_window_size(1280, height)
        self.browser.get((self._folder / "out/report.html").as_uri())
        self.cards = self.browser.find_elements(By.TAG_NAME, "article")

    def press(self, *keys):
        ActionChains(self.browser, duration=0).send_keys(*keys).perform()

    def scroll_to(self, place):
        self.browser.execute_script("arguments[0].scrollIntoView(false)", self.cards[place])

    def button(self, place, verdict):
        return self.cards[place].find_element(By.CSS_SELECTOR, f"button[value={verdict}]")

    def boxes(self, place):
        return self.cards[place].find_elements(By.TAG_NAME, "input")

    @property
    def verdicts(self):
        return [card.get_attribute("data-verdict") for card in self.cards]

    @property
    def text(self):
        return self.browser.find_element(By.TAG_NAME, "body").text

    def save(self):
        file = self._folder / "saved/review.json"
        file.unlink(missing_ok=True)
        self.press("s")
        WebDriverWait(self.browser, 60, 0.05).until(lambda _: file.exists() and file.stat().st_size)
        marks = json.loads(file.read_text())["marks"]
        assert len({mark["event"] for mark in marks}) == len(marks)
        return {mark["event"]: mark["verdict"] for mark in marks}

    def taught(self):
        """Return what learning would take for real or not, by the name of its recording."""
        self.save()
        marks = read_review(self._folder / "saved/review.json").marks
        return sorted((Path(mark.recording).name, mark.real) for mark in marks)


@pytest.fixture
def page(events, browser, tmp_path):
    return Page(browser, tmp_path)


BLUES = [(f"blue{n}.png", False) for n in range(3)]


@pytest.mark.parametrize("key", ["f", "u", Keys.SPACE, Keys.ENTER], ids=ascii)
def test_no_key_acts_on_a_card_that_is_off_screen(page, key):
    page.open(height=600)
    page.press("r")
    page.press("k")
    page.browser.execute_script("arguments[0].focus()", page.button(0, "false"))
    page.scroll_to(2)
    page.press(key)
    assert page.verdicts == ["real", "", ""]


def test_after_scrolling_a_key_outlines_the_card_in_view_and_the_next_marks_it(page):
    page.open(height=600)
    page.scroll_to(2)
    page.press("ff")
    assert page.verdicts == ["", "", "false"]


def test_a_mark_passes_by_the_events_whose_pictures_are_off_screen(page, events):
    page.browser.set_window_size(500, 600)  # a card's parts lie one below another
    page.press("jjjf")
    assert page.save() == {events[2]["id"]: "false"}
    assert [box.is_selected() for box in page.boxes(2)] == [False, False]
    page.boxes(2)[0].click()
    assert page.save() == {one["id"]: "false" for one in events[2:4]}


@pytest.mark.parametrize("side", [26, 36], ids=["new members", "new leaders"])
def test_marks_stay_with_their_events_when_the_groups_change(page, mine, tmp_path, side):
    page.press("jrf")
    for n in range(6):
        write_image(tmp_path / f"in/more{n}.png", road(9 + n, (BLUE, 230, 170, side)))
    write_image(tmp_path / "in/bigger.png", road(0, (GREEN, 230, 170, 46)))
    mine(tmp_path / "in")
    page.open()
    assert page.taught() == [*BLUES, ("green.png", True)]
    page.press("jf")  # the green card has a new leader, and shows the real one unticked
    assert page.taught() == [("bigger.png", False), *BLUES, ("green.png", True)]


def test_marks_follow_events_whose_ids_change(page, events, mine, tmp_path):
    page.press("jrf")
    moved = mine((tmp_path / "in").rename(tmp_path / "moved"))[1]
    assert not {one["id"] for one in moved} & {one["id"] for one in events}
    page.open()
    assert page.verdicts == ["", "real", "false"]
    assert page.taught() == [*BLUES, ("green.png", True)]
    page.press("ju")
    mine((tmp_path / "moved").rename(tmp_path / "in"))
    page.open()
    assert page.save() == {one["id"]: "false" for one in events[2:]}


def test_a_mark_does_not_pass_to_what_replaces_its_event_and_can_be_taken_away(
    page, events, mine, tmp_path
):
    page.press("jf")
    write_image(tmp_path / "in/green.png", road(5, (GREEN, 230, 170, 40)))
    mine(tmp_path / "in")
    page.open()
    assert (page.verdicts, page.save()) == (["", "", ""], {events[1]["id"]: "false"})
    page.browser.find_element(By.CSS_SELECTOR, "#elsewhere summary").click()
    page.browser.find_element(By.CSS_SELECTOR, "#elsewhere button").click()
    assert page.save() == {}


def test_a_review_holds_no_mark_of_another_folder_or_of_deleted_units(page, mine, tmp_path):
    page.press("ff")
    (tmp_path / "out").rename(tmp_path / "other")
    mine(tmp_path / "in/green.png")
    page.open()
    assert page.taught() == [("green.png", False)]


def test_marks_that_the_page_of_0_3_0_stored_go_to_their_own_events(page, events, mine, tmp_path):
    left = {
        one["id"]: state for one, state in zip(events, ["real", "", "false", "apart"], strict=False)
    }
    for event, state in (left | {f"{'0' * 16}-0": "false"}).items():
        page.browser.execute_script("localStorage.setItem(...arguments)", f"lucc {event}", state)
    expected = {event: state for event, state in left.items() if state in ("real", "false")}
    for top in 1, 3:
        mine(tmp_path / "in", "--top", top)
        page.open()
        assert page.save() == expected
    page.press("u")
    page.open()
    assert page.verdicts == ["", "", "false"]


def test_a_held_key_marks_one_card(page):
    for repeat in False, True, True:
        press = {"type": "keyDown", "key": "f", "autoRepeat": repeat}
        page.browser.execute_cdp_cmd("Input.dispatchKeyEvent", press)
    assert page.verdicts == ["false", "", ""]


def test_u_undoes_the_marks_just_made_and_returns_to_their_cards(page, events):
    page.open(height=600)
    page.press("rffu")
    assert page.save() == {events[0]["id"]: "real", events[1]["id"]: "false"}
    page.press("ur")
    assert page.verdicts == ["real", "real", ""]
    page.press("kfu")
    assert page.verdicts == ["real", "real", ""]


def test_a_double_click_is_one_click(page, events):
    page.scroll_to(2)
    for target in page.boxes(2)[0], page.button(2, "false"):
        ActionChains(page.browser, duration=0).double_click(target).perform()
    assert page.save() == {events[n]["id"]: "false" for n in (2, 4)}


def test_two_tabs_share_their_marks_though_one_is_of_a_later_run(page, mine, tmp_path):
    browser, first, cards = page.browser, page.browser.current_window_handle, page.cards
    write_image(tmp_path / "in/red.png", road(0, (RED, 230, 170, 56)))
    mine(tmp_path / "in/red.png", tmp_path / "in/green.png")
    browser.switch_to.new_window("tab")
    page.open()
    page.press("fr")
    browser.switch_to.window(first)
    page.cards = cards
    WebDriverWait(browser, 10, 0.05).until(lambda _: page.verdicts == ["", "real", ""])
    page.press("jjf")
    assert page.taught() == [*BLUES, ("green.png", True), ("red.png", False)]


@pytest.mark.parametrize(
    "browser", [{"profile.default_content_setting_values.cookies": 2}], indirect=True
)
def test_a_browser_that_refuses_storage_says_so_and_still_saves(page):
    assert "refuses storage" in page.text
    page.press("jjf")
    assert page.taught() == BLUES


def test_a_full_storage_is_named_and_brings_no_earlier_verdict_back(page, events):
    page.browser.execute_script(
        """localStorage.setItem(arguments[0], "false");
        for (let size = 2 ** 23, n = 0; size; ) {
          try { localStorage.setItem(n++, "x".repeat(size)); } catch { size >>= 1; }
        }""",
        f"lucc {events[0]['id']}",
    )
    page.open()
    assert "refuses storage" not in page.text
    page.press("r")
    assert "refuses storage" in page.text
    assert page.save() == {events[0]["id"]: "real"}
    page.open()
    assert page.verdicts == ["", "", ""]
