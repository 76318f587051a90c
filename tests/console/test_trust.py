"""The console does only what was meant, under double presses, lost answers and a second user."""

import json

import pytest
from playwright.sync_api import expect

from tests.console.pages import (
    PIXEL,
    both_sizes,
    button,
    centre,
    confirm,
    from_menu,
    hold_request,
    lose_answer,
    sees,
    visit,
)

pytestmark = pytest.mark.browser


def kinds(daemon, name, kind):
    stored = daemon.call("GET", "/history", name)
    return [one["entry"] for one in stored if one["entry"]["kind"] == kind]


def last_request(daemon, name):
    daemon.call("GET", "/idle", name)
    turn = daemon.call("GET", "/window", name)["turns"]
    body = daemon.call("GET", "/request", name, turn=turn)
    said = [one["content"] for one in body["messages"] if one["role"] == "user"]
    return [line for text in said for line in text.splitlines() if line and line[0] != "["]


def entry(page, text):
    return page.locator(".entry[data-kind=Message]", has_text=text)


def sign_in(page, daemon, **grant):
    token = daemon.call("POST", "/tokens", body=grant)
    link = daemon.http.post("/console/link", headers={"Authorization": f"Bearer {token}"})
    page.goto(daemon.url + link.json()["path"])
    expect(page.locator(".account")).to_contain_text(grant["name"])


@both_sizes
def test_a_press_acts_only_on_the_call_that_was_under_it(visitor, daemon, size):
    def waiting():
        return [one["window"][-1] for one in daemon.call("GET", "/approvals", prefix=prefix)]

    page, prefix = visitor, f"calls {size}/"
    for name in "abcd":
        daemon.say(prefix + name, "launch it", wait=0)
        daemon.call("GET", "/approvals/feed", name="tests", prefix=prefix + name, wait=60)
    page.clock.install()
    sign_in(page, daemon, name=f"staff-{size}", prefix=prefix, rights=["read", "approve"])
    visit(page, daemon, "waiting")
    place = centre(button(page, "Approve").first)
    page.clock.pause_at(page.evaluate("Date.now()") / 1000 + 60)
    page.mouse.click(*place)
    expect(page.locator(".approval")).to_have_count(3)
    page.mouse.click(*place)
    page.clock.run_for(1000)
    assert waiting() == [*"bcd"]

    [call] = daemon.call("GET", "/approvals", prefix + "b")
    daemon.call("POST", "/deny", prefix + "b", {"call_id": call["call_id"]})
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.locator(".approval")).to_have_count(2)
    page.mouse.click(*place)
    page.clock.resume()
    button(page.locator(".approval").last, "Approve").click()
    expect(page.locator(".approval")).to_have_count(1)
    assert waiting() == ["c"]


def test_run_now_fires_a_schedule_once_through_a_lost_answer_and_a_double_press(page, daemon):
    daemon.call("PUT", "/window", "yearly")
    daemon.call("POST", "/deliver", "yearly", {"text": "ring", "cron": "0 7 1 6 *"})
    visit(page, daemon, "window", name="yearly")
    lose_answer(page, "/timer/fire")
    button(page, "Run now").click()
    expect(page.locator(".toast")).to_contain_text("may not have been done")
    sees(page, "Turn 1")
    page.mouse.dblclick(*centre(button(page, "Run now")))
    expect(page.locator(".toasts")).to_contain_text("due now")
    daemon.call("GET", "/idle", "yearly")
    assert len(kinds(daemon, "yearly", "Delivery")) == 1


@pytest.mark.parametrize("cause", ["paused", "budget"])
def test_run_now_says_what_will_happen_in_a_window_that_cannot_run(page, daemon, cause):
    daemon.call("PUT", "/window", cause, {"budget": {"tokens": 0} if cause == "budget" else {}})
    if cause == "paused":
        daemon.call("POST", "/pause", cause)
    daemon.call("POST", "/deliver", cause, {"text": "later", "after": 9_000})
    before = daemon.call("GET", "/pending", cause)
    visit(page, daemon, "window", name=cause)
    button(page, "Run now").click()
    expect(page.get_by_role("dialog")).to_contain_text(cause)
    expect(page.get_by_role("dialog")).to_contain_text("gives up the time")
    confirm(page, "Go back")
    assert daemon.call("GET", "/pending", cause) == before


def test_an_edit_is_refused_whole_or_done_once(page, daemon):
    for text in ("one", "two", "three"):
        daemon.say("edited", f"{text} " * 300)
    visit(page, daemon, "window", name="edited")
    button(entry(page, "one"), "Edit").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Message").fill("   ")
    button(dialog, "Send").click()
    expect(dialog.get_by_role("alert")).to_contain_text("message")
    page.route("**/edit?*", lambda route: route.abort(), times=1)
    dialog.get_by_label("Message").fill("uno")
    button(dialog, "Send").click()
    expect(dialog.get_by_role("alert")).to_contain_text("cannot be reached")
    assert kinds(daemon, "edited", "Omission") == []

    page.reload()
    button(entry(page, "one"), "Edit").click()
    expect(dialog.get_by_label("Message")).to_have_value("uno")
    lose_answer(page, "/edit")
    button(dialog, "Send").click()
    expect(dialog.get_by_role("alert")).to_contain_text("may not have been done")
    confirm(page, "Send")
    expect(page.get_by_text("You said: uno").first).to_be_in_viewport()
    assert (last_request(daemon, "edited"), len(kinds(daemon, "edited", "Omission"))) == (
        ["uno"],
        1,
    )


def test_a_message_that_shares_a_turn_stays_and_the_order_holds(page, daemon):
    daemon.call("PUT", "/window", "shared")
    daemon.call("POST", "/pause", "shared")
    for text in ("first", "second"):
        daemon.say("shared", text, wait=0)
    daemon.call("POST", "/resume", "shared")
    daemon.call("GET", "/idle", "shared")
    daemon.call("POST", "/pause", "shared")
    daemon.say("shared", "follow-up", wait=0)
    visit(page, daemon, "window", name="shared")
    expect(button(entry(page, "second"), "Rewind to before this")).to_have_count(0)
    button(entry(page, "second"), "Edit").click()
    confirm(page, "Send", Message="other")
    button(page, "Resume").click()
    sees(page, "Turn 2")
    assert last_request(daemon, "shared") == ["first", "other", "follow-up"]

    button(entry(page, "second"), "Fork before this").click()
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Name").fill("  ")
    button(dialog, "Fork").click()
    expect(dialog).to_contain_text("needs a name")
    confirm(page, "Fork", Name="shared fork")
    assert [one["text"] for one in kinds(daemon, "shared fork", "Message")] == ["first"]


def test_buttons_stand_only_where_they_act_and_a_rewind_can_be_undone(page, daemon):
    for text in ("one", "two", "three"):
        daemon.say("rewound", text)
    daemon.call("POST", "/erase", "rewound", {"position": 0})
    visit(page, daemon, "window", name="rewound")
    expect(button(page, "Edit")).to_have_count(2)
    button(entry(page, "three"), "Rewind to before this").click()
    expect(page.get_by_role("dialog")).to_contain_text("three")
    confirm(page, "Rewind")
    sees(page, "Not sent to the model: rewound")
    expect(button(page, "Regenerate")).to_have_count(0)
    button(page, "Undo the rewind").click()
    expect(page.locator(".unseen")).to_have_count(0)

    held = hold_request(page, "/regenerate")
    with page.expect_request("**/regenerate?*"):
        button(page, "Regenerate").click()
    daemon.say("rewound", "a colleague's")
    sees(page, "Turn 4")
    held[0].continue_()
    expect(page.locator(".toast")).to_contain_text("not the latest")
    daemon.call("POST", "/append", "rewound", {"text": "overheard"})
    expect(button(entry(page, "overheard"), "Fork before this")).to_have_count(1)
    expect(button(entry(page, "overheard"), "Edit")).to_have_count(0)
    expect(button(page, "Regenerate")).to_have_count(0)


def test_a_takeover_shows_what_waits_and_its_draft_keeps_its_mode_and_files(page, daemon, tmp_path):
    daemon.call("PUT", "/window", "taken")
    daemon.call("POST", "/pause", "taken")
    daemon.say("taken", "look", wait=0, sender="the customer", images=[{"url": PIXEL}])
    daemon.say("taken", "a mistake", wait=0)
    visit(page, daemon, "window", name="taken")
    waits = page.locator(".waits")
    expect(waits.first).to_contain_text("from the customer")
    expect(waits.first.get_by_alt_text("An attached picture")).to_be_visible()
    button(waits.last, "Withdraw").click()
    confirm(page, "Withdraw")
    expect(page.get_by_text("a mistake")).to_have_count(0)

    button(page, "Answer as a person").click()
    (tmp_path / "label.zip").write_bytes(b"PK\0\xff")
    page.locator("input[type=file]").set_input_files(tmp_path / "label.zip")
    sees(page, "label.zip")
    page.get_by_label("Message").fill("Here is your label.")
    lose_answer(page, "/answer")
    page.keyboard.press("Enter")
    expect(page.locator(".toast")).to_contain_text("may not have been done")
    page.reload()
    expect(button(page, "Answer as a person")).to_have_attribute("aria-pressed", "true")
    expect(page.locator(".chip")).to_have_text("label.zip")
    page.get_by_label("Message").press("Enter")
    expect(page.get_by_label("Message")).to_have_value("")
    [reply] = daemon.call("GET", "/replies", "taken")
    assert (reply["text"], reply["files"][0]["url"][-8:]) == ("Here is your label.", "UEsA/w==")
    with page.expect_download() as saved:
        button(page, "label.zip").click()
    assert saved.value.path().read_bytes() == b"PK\0\xff"


def save(page, **fields):
    for label, text in fields.items():
        page.get_by_label(label, exact=True).fill(text)
    button(page, "Save").click()


def test_an_emptied_setting_goes_back_to_its_default(page, daemon):
    daemon.call("PUT", "/window", "emptied")
    visit(page, daemon, "window/settings", name="emptied")
    for typed, tools, circle in (
        ("launch", ["launch"], "launch"),
        ("", None, None),
        ("-", [], "-"),
    ):
        save(page, Tools=typed, Circle=typed)
        expect(page.get_by_text("Not saved yet")).to_have_count(0)
        info = daemon.call("GET", "/window", "emptied")
        assert (info["tools"], info["circle"]) == (tools, circle)


def test_two_peoples_settings_are_both_saved_and_a_conflict_is_shown(page, daemon):
    def theirs(**changes):
        daemon.call("PUT", "/window", "two", changes)

    theirs()
    visit(page, daemon, "window/settings", name="two")
    held = hold_request(page, "/window/change")
    with page.expect_request("**/window/change?*"):
        save(page, Tokens="500", Boldness="0.5")
    theirs(budget={"cost": 2}, dials={"verbosity": 9})
    expect(page.get_by_label("Verbosity")).to_have_value("9")
    held[0].continue_()
    page.unroute("**/window/change?*")
    expect(page.get_by_text("Not saved yet")).to_have_count(0)
    info = daemon.call("GET", "/window", "two")
    assert (info["budget"], info["dials"]) == (
        {"cost": 2, "tokens": 500},
        {"verbosity": 9, "boldness": 0.5},
    )

    page.get_by_label("Prompt").fill("mine")
    theirs(prompt="theirs")
    save(page)
    sees(page, "Someone else has changed this to: theirs")
    expect(page.locator(".toasts")).to_contain_text("nothing was saved")
    button(page, "Keep mine").click()
    save(page)
    expect(page.get_by_text("Not saved yet")).to_have_count(0)
    assert daemon.call("GET", "/window", "two")["prompt"] == "mine"


def test_a_typed_prompt_is_kept_and_a_doubtful_number_is_refused_at_its_field(page, daemon):
    daemon.call("PUT", "/window", "typed")
    visit(page, daemon, "window/settings", name="typed")
    page.get_by_label("Prompt").fill("Be brief.")
    for tab in ("Turns", "Settings"):
        page.get_by_role("link", name=tab, exact=True).click()
        expect(page.locator(".tabs [aria-current]")).to_have_text(tab)
    expect(page.get_by_label("Prompt")).to_have_value("Be brief.")
    save(page, Cost="0,5", Tokens="10k")
    expect(page.locator(".field:has([aria-invalid]) [role=alert]")).to_contain_text(["number"] * 2)
    assert daemon.call("GET", "/window", "typed")["budget"] == {}


def test_saving_a_page_keeps_the_models_lines_and_never_revives_it(page, daemon):
    def model_writes(topic, *facts):
        daemon.call("PUT", "/book/page", "paged", {"facts": facts}, topic=topic)

    daemon.call("PUT", "/window", "paged", {"circle": "the club"})
    model_writes("Tea", "green")
    visit(page, daemon, "books", query="the club")
    page.locator("a.cover").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("the club")
    button(page, "Edit").click()
    model_writes("Tea", "green", "black")
    model_writes("Coffee", "bitter")
    confirm(page, "Save", Facts="green\nwhite")
    expect(page.locator(".toast")).to_have_text("The page was saved.")
    expect(page.locator(".page li")).to_have_text(["green", "white", "black"])
    model_writes("Cocoa", "sweet")
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.locator(".topics button").first).to_contain_text("Cocoa")
    expect(page.locator(".page h2")).to_have_text("Tea")

    button(page, "Edit").click()
    daemon.call("DELETE", "/book/page", "paged", topic="Tea")
    button(page.get_by_role("dialog"), "Save").click()
    expect(page.get_by_role("dialog")).to_contain_text("was deleted meanwhile")
    assert daemon.call("GET", "/book/page", "paged", topic="Tea") is None


def test_a_prefix_lists_only_the_windows_that_it_opens(visitor, daemon):
    daemon.call("PUT", "/window", "desk/closed", {"circle": "desk"})
    daemon.say("desk/closed", "launch the secret", wait=0)
    daemon.call("GET", "/approvals/feed", name="tests", prefix="desk/", wait=60)
    daemon.say("desk/open", "hello")
    sign_in(visitor, daemon, name="desk", prefix="desk/")
    visit(visitor, daemon, "waiting")
    sees(visitor, "Nothing is waiting")
    visit(visitor, daemon, "windows")
    expect(visitor.locator("tbody .name")).to_have_text(["desk/open"])


def test_drafts_end_with_their_session_and_their_window(page, daemon):
    def box(tab):
        visit(tab, daemon, "window", name="drafts")
        return tab.get_by_label("Message")

    daemon.say("drafts", "hello")
    box(other := page.context.new_page()).fill("private")
    visit(page, daemon, "overview")
    button(page, "Sign out").click()
    sees(page, "You have signed out.")
    sees(other, "signed out in another tab")
    sign_in(page, daemon, name="second")
    expect(other.locator(".account")).to_contain_text("second")
    expect(box(other)).to_have_value("")

    other.get_by_label("Message").fill("for the old window")
    daemon.call("DELETE", "/window", "drafts")
    daemon.say("drafts", "anew")
    sees(other, "You said: anew")
    expect(other.get_by_label("Message")).to_have_value("")
    other.get_by_label("Message").fill("the second's")
    sign_in(page, daemon, name="third")
    expect(other.locator(".account")).to_contain_text("third")
    expect(box(other)).to_have_value("")
    daemon.call("DELETE", "/tokens", name="third")
    sees(page, "Your session has ended")


def test_a_dialog_names_its_item_shows_that_it_is_busy_and_gives_the_focus_back(page, daemon):
    daemon.call("PUT", "/window", "bookish")
    daemon.call("PUT", "/book/page", "bookish", {"facts": ["green"]}, topic="Tea")
    visit(page, daemon, "window", name="bookish")
    from_menu(page, "Delete")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("bookish")
    expect(dialog).to_contain_text("book of 1 page will be destroyed")
    held = hold_request(page, "/window")
    with page.expect_request("**/window?*"):
        button(dialog, "Delete").dblclick()
    expect(dialog.get_by_text("Working…")).to_be_visible()
    [request] = held
    request.abort()
    expect(dialog.get_by_role("alert")).to_contain_text("cannot be reached")
    page.keyboard.press("Escape")
    expect(page.get_by_label("More actions")).to_be_focused()


def test_a_turns_page_has_the_refused_request_until_it_is_erased(page, daemon):
    daemon.say("refused", "hello")
    daemon.call("PUT", "/window", "refused", {"prompt": "Be brief."})
    daemon.say("refused", "refuse this zebra")
    attempts = daemon.call("GET", "/trace", "refused", turn=2)["attempts"]
    assert attempts[-1]["purpose"] == "probe"
    visit(page, daemon, "window/turn", name="refused", turn=2)
    with page.expect_download() as saved:
        button(page, "Download").click()
    assert "zebra" in json.loads(saved.value.path().read_text())["messages"][-1]["content"]
    sees(page, "zebra")
    daemon.call("POST", "/erase", "refused", {"position": 2})
    expect(page.get_by_text("zebra")).to_have_count(0)


def test_the_costliest_window_of_a_period_is_in_sight_with_why_its_cache_missed(page, daemon):
    for station, prompt in (("main", "One."), ("main", "Two."), ("unpriced", "Two.")):
        daemon.call("PUT", "/window", "dearest", {"station": station, "prompt": prompt * 30_000})
        daemon.say("dearest", "delegate it" if prompt == "One." else "hi")
    visit(page, daemon, "overview", range="day")
    first = page.locator(".card", has_text="Costliest windows in the last day").locator("li").first
    expect(first).to_contain_text("dearest")
    expect(first).to_contain_text("≥ 0.")
    expect(first).to_contain_text("where this changed")
    expect(page.locator(".panel .key")).to_contain_text(["Median", "95th percentile"])
    sees(page, "no price for 1 turn")
    visit(page, daemon, "windows", query="dearest", order="cost")
    expect(page.locator("tbody tr")).to_contain_text(["≥ 0.", "in its parent's"])


def test_older_failures_are_paged_and_back_returns_to_the_same_place(page, daemon):
    for number in range(27):
        daemon.say(f"failing {number}", f"fail number {number}.")
    page.get_by_role("link", name="All failures").click()
    sought = page.get_by_role("link", name="failing 3", exact=True)
    sought.click()
    sees(page, "Turn 1")
    page.go_back()
    expect(sought).to_be_in_viewport()
    button(page, "Older").click()
    sees(page, "fail number 0.")


def test_invisible_characters_in_a_call_are_spelled_out_on_its_turns_page_too(page, daemon):
    hidden = "\u2060\ufeff\u00ad\u061c\u3164\u180e\ufe0f\u2028"
    daemon.say("invisible", f"a{hidden}b\nlaunch", wait=0)
    visit(page, daemon, "window", name="invisible")
    sees(page, "Needs approval")
    visit(page, daemon, "window/turn", name="invisible", turn=1)
    expect(page.locator(".approval .code")).to_contain_text(
        "".join(f"\\u{{{ord(one):x}}}" for one in hidden)
    )


def test_a_search_of_a_book_says_that_there_is_more(page, daemon):
    daemon.call("PUT", "/window", "thick")
    for number in range(101):
        daemon.call("PUT", "/book/page", "thick", {"facts": ["green"]}, topic=f"Tea {number}")
    visit(page, daemon, "window/book", name="thick", query="green")
    sees(page, "More may match")


@pytest.mark.parametrize("size", ["phone"])
def test_no_name_or_label_is_cut_off_on_a_small_phone(page, daemon):
    name = "support/a-customer-with-a-long-address@example.com/order-4821"
    daemon.say(name, "hello")
    cut = """[...document.querySelectorAll('.name, h1, nav, nav a, .choices, .button')]
        .filter(it => it.scrollWidth > it.clientWidth + 1 && it.clientWidth)
        .map(it => it.outerHTML)"""
    for view in ("overview", "windows", "window", "window/settings"):
        visit(page, daemon, view, name=name)
        assert page.evaluate(cut) == [], view


def test_a_late_answer_does_not_bring_back_a_page_that_was_left(page, daemon):
    daemon.call("PUT", "/window", "late")
    for topic, fact in (("Tea", "green"), ("Coffee", "bitter")):
        daemon.call("PUT", "/book/page", "late", {"facts": [fact]}, topic=topic)
    visit(page, daemon, "window/book", name="late", topic="Tea")
    expect(page.locator(".page h2")).to_have_text("Tea")
    # A page's thread is the last thing that is loaded for it, and a search is the first.
    threads, searches = hold_request(page, "/book/thread"), hold_request(page, "/book/find")
    with page.expect_request("**/book/thread?*Coffee*"):
        page.locator(".topics button", has_text="Coffee").click()
    page.get_by_label("Search the pages").fill("green")
    with page.expect_request("**/book/find?*"):
        threads[0].continue_()
    page.unroute("**/book/thread?*")
    assert page.locator(".page h2").all_inner_texts() == ["Tea"]
    searches[0].continue_()
    expect(page.locator(".topics .name")).to_have_text(["Tea"])
