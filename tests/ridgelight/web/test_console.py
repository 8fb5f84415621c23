"""End-to-end tests of the console and the kiosk in Chromium."""

import csv
import os
import random
import re
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

import ridgelight
from ridgelight.gallery.attribution import attribute_events_to
from ridgelight.simulation import subject_driver
from ridgelight_recognition.quality.light_faults import LightFaults
from ridgelight_sim.devices import SimulatedRig
from tests.support.live_station import (
    FAST_POLICY,
    SPECIAL_CHARACTER_NAMES,
    TIMEOUT_S,
    create_client,
    make_sample,
    present_hand,
    serve_scripted_station,
    subscribe_to_events,
    wait_until,
)
from tests.support.palms import create_palm_rois, create_roi, write_palm_file

OFFLINE_ARGUMENTS = ["--disable-gpu", "--disable-quic", "--disable-background-networking"]


@pytest.fixture(scope="module")
def browser():
    executable_path = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable_path:
        pytest.skip("Chromium is missing: apt-get install chromium")
    expect.set_options(timeout=1000 * TIMEOUT_S)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable_path, args=OFFLINE_ARGUMENTS)


@pytest.fixture
def server(capture_source, tmp_path):
    """A scripted station whose results stay on display, and whose previews are throttled."""
    policy = replace(
        FAST_POLICY, result_display_s=TIMEOUT_S, preview_interval_s=0.1, idle_preview_interval_s=0.1
    )
    with serve_scripted_station(capture_source, tmp_path / "gallery.db", policy=policy) as server:
        yield server


@pytest.fixture
def open_page(browser):
    """A function that opens a page. Exceptions, CSP violations and foreign requests fail."""
    context = browser.new_context(
        viewport={"width": 1280, "height": 860}, locale="en-GB", timezone_id="Europe/Oslo"
    )
    context.set_default_timeout(1000 * TIMEOUT_S)
    violations = []

    def create_page(server, path="/", role="operator", *, before_load=lambda page: None):
        page = context.new_page()
        before_load(page)
        page.on("pageerror", violations.append)
        page.on("dialog", lambda dialog: (violations.append(dialog.message), dialog.dismiss()))
        page.on(
            "console",
            lambda message: "Content Security" in message.text and violations.append(message),
        )
        page.on(
            "request", lambda request: server.url in request.url or violations.append(request.url)
        )
        page.goto(server.url + path + (f"#token={getattr(server.tokens, role)}" if role else ""))
        return page

    yield create_page
    context.close()
    assert not violations


def activate_control(page, name, role="button"):
    """Activate a control by keyboard, which every control must support."""
    if role == "link":
        expect(page.locator("main")).to_be_visible()  # The router has started.
    page.get_by_role(role, name=name, exact=True).press("Enter")
    if role == "link":
        # Without this wait, the next key press could target a control that is still hidden.
        expect(page.get_by_role("heading", level=1, name=name)).to_be_focused()


def check_layout(page, name):
    """Assert no horizontal overflow, and save screenshots if RIDGELIGHT_SCREENSHOTS is set."""
    for width, height in ((360, 740), (820, 1180), (1280, 860)):
        page.set_viewport_size({"width": width, "height": height})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        if output_directory := os.environ.get("RIDGELIGHT_SCREENSHOTS"):
            page.wait_for_timeout(500)
            page.screenshot(path=Path(output_directory) / f"{name}-{width}.png")


def test_console_rendered_hands_are_enrolled_matched_rejected_and_deleted(
    open_page, tmp_path, monkeypatch
):
    monkeypatch.setattr(subject_driver, "random", random.Random(0))
    rig = SimulatedRig(ridgelight.Rig.reference())
    policy = replace(
        FAST_POLICY,
        idle_preview_interval_s=0.2,
        preview_interval_s=0.05,
        positioning_timeout_s=1,
        result_display_s=TIMEOUT_S,
    )
    address = ridgelight.Address(port=0)
    with (
        ridgelight.serve(rig, tmp_path / "gallery.db", address=address, policy=policy) as server,
        subscribe_to_events(server) as decisions,
    ):
        console, kiosk = open_page(server), open_page(server, "/kiosk", "kiosk")
        expect(kiosk.get_by_role("status")).to_contain_text("Ready")
        assert "token" not in console.url

        def assert_presentation(button_name, expected_outcome, expected_texts):
            activate_control(console, button_name)
            assert decisions.get(timeout=TIMEOUT_S)["decision"] == expected_outcome
            for text in expected_texts:
                expect(kiosk.get_by_role("status")).to_contain_text(text)

        activate_control(console, "Enrol", "link")
        console.get_by_label("Name", exact=True).fill("person-3")
        console.get_by_label("Left palm").press("Space")
        check_layout(console, "enrollment-form")
        activate_control(console, "Start enrolment")
        expect(kiosk.get_by_role("status")).to_contain_text("Right palm, sample 1 of 3")
        check_layout(console, "enrollment-progress")
        activate_control(console, "Present person")
        expect(console.locator("#enrollment-progress")).to_contain_text("person-3 is enrolled")
        assert decisions.empty()

        activate_control(console, "Station", "link")
        console.get_by_label("Leave the hand there").press("Space")
        assert_presentation("Present person", "match", ["Recognised", "person-3"])
        expect(console.locator("#explanation")).to_contain_text("within the threshold")
        expect(console.locator("figure[data-state=loaded]")).to_have_count(4)
        check_layout(console, "station")
        check_layout(kiosk, "kiosk")
        roi_canvas = console.get_by_label("Region of interest", exact=True)
        initial_image = roi_canvas.evaluate("canvas => canvas.toDataURL()")
        console.get_by_label("Light azimuth").press("End")
        wait_until(lambda: roi_canvas.evaluate("canvas => canvas.toDataURL()") != initial_image)

        assert_presentation("Present stranger", "no_match", ["Not recognised"])
        assert_presentation("Present print", "retake", ["Try again"])
        expect(console.locator("#explanation")).to_contain_text("Rejected by the check")
        check_layout(console, "print")
        activate_control(console, "Scans", "link")
        console.locator("#scans li button").last.press("Enter")
        console.get_by_label("Relit").press("ArrowRight")
        expect(console.get_by_label("Normals")).to_be_checked()
        check_layout(console, "scans")

        activate_control(console, "People", "link")
        expect(console.locator("#people tbody")).to_contain_text("Left palm")
        check_layout(console, "people")
        activate_control(console, "Delete person-3")
        activate_control(console, "Delete permanently")
        expect(console.locator("#people")).to_contain_text("Nobody is enrolled")
        activate_control(console, "Station", "link")
        assert_presentation("Present person", "no_match", ["Not recognised"])
        activate_control(console, "History", "link")
        expect(console.locator("#history tbody")).to_contain_text("Deleted")
        expect(console.locator("#history tbody")).not_to_contain_text("person-3")
        check_layout(console, "history")

        activate_control(console, "Station", "link")
        console.get_by_label("Unplug the camera").press("Space")
        expect(kiosk.get_by_role("status")).to_contain_text("Out of service")
        console.reload()
        expect(console.get_by_label("Unplug the camera")).to_be_checked()
        expect(console.locator("#service-status")).to_contain_text("Out of service")
        activate_control(console, "Health", "link")
        expect(console.locator("#health .tiles")).to_contain_text("Failed")
        check_layout(console, "health")
        rig.repair()
        expect(console.locator("#service-status")).to_contain_text("In service")
    expect(kiosk.get_by_role("status")).to_contain_text("No contact")


def test_console_markup_in_names_is_rendered_as_text(open_page, server, capture_source, tmp_path):
    names = (*SPECIAL_CHARACTER_NAMES, "W" * 200)
    for index, name in enumerate(names):
        server.controller.station.enroll(name, create_palm_rois(index, 2))
    console, kiosk = open_page(server), open_page(server, "/kiosk", "kiosk")
    for page_name in ("People", "History"):
        activate_control(console, page_name, "link")
        cells = console.locator(f"#{page_name.lower()} bdi")
        expect(cells).to_have_count(len(names))
        assert set(cells.all_text_contents()) == set(names)
        check_layout(console, f"names-{page_name.lower()}")
    with console.expect_download() as download_info:
        activate_control(console, "Export CSV")
    assert '"\'=1+1"' in Path(download_info.value.path()).read_text(encoding="utf-8")

    markup = names[2]
    capture_source.hold_hand(make_sample(2))
    expect(kiosk.locator(".identity")).to_have_text(markup)
    activate_control(console, "Scans", "link")
    expect(console.locator("#decision bdi")).to_have_text(markup)
    console.get_by_label("Identify a saved scan").set_input_files(write_palm_file(tmp_path, 3, 5))
    expect(console.locator("#decision bdi")).to_have_text(names[3])
    expect(kiosk.locator(".identity")).to_have_text(markup)

    activate_control(console, "People", "link")
    activate_control(console, f"Rename {markup}")
    console.get_by_label("New name").fill(names[0])
    console.keyboard.press("Enter")
    expect(console.get_by_role("dialog")).to_contain_text("already enrolled")
    console.get_by_label("New name").fill("</bdi><b>bold")
    console.keyboard.press("Enter")
    expect(console.get_by_text("</bdi><b>bold", exact=True).first).to_be_visible()
    assert console.locator("main img, main b").count() == kiosk.locator("img").count() == 0


def test_console_enrollment_form_defaults_to_station_instance(open_page, capture_source, tmp_path):
    settings = ridgelight.Settings(trait="knuckle", finger="ring")
    with serve_scripted_station(
        capture_source, tmp_path / "gallery.db", settings=settings
    ) as server:
        console = open_page(server)
        expect(console.locator("#live-view")).to_contain_text("Hold your ring finger knuckle")
        activate_control(console, "Enrol", "link")
        checkbox = console.locator("#instances :checked")
        expect(checkbox).to_have_accessible_name("Right ring finger knuckle")
        with create_client(server) as api:
            [instance] = api.post("/api/enrolment", json={"name": "person-1"}).json()["parts"]
        assert (instance["trait"], instance["finger"]) == ("knuckle", "ring")


def test_console_without_operator_token_prompts_for_it(open_page, server):
    for role in (None, "kiosk"):
        page = open_page(server, role=role)
        page.get_by_label("Token", exact=True).fill(server.tokens.door)
        page.keyboard.press("Enter")
        expect(page.get_by_role("dialog")).to_contain_text("requires the operator token")
        expect(page.locator("main")).to_be_hidden()
    page.get_by_label("Token", exact=True).fill(f" {server.tokens.operator} ")
    page.keyboard.press("Enter")
    expect(page.locator("#service-status")).to_contain_text("In service")
    page.reload()
    expect(page.locator("#service-status")).to_contain_text("In service")
    activate_control(page, "Sign out")
    expect(page.get_by_role("dialog", name="Sign in")).to_be_visible()
    assert page.evaluate("sessionStorage.length") == 0


def test_console_health_page_shows_warnings(open_page, server, monkeypatch):
    monkeypatch.setattr(ridgelight.Station, "quarantined_samples", (2, 7))
    monkeypatch.setattr(ridgelight.Station, "recording_error", OSError("disk is full"))
    server.controller.station.light_faults = LightFaults(dead=(3,))
    server.controller.is_door_online = False
    console = open_page(server)
    activate_control(console, "Health", "link")
    expect(console.locator("#health .tiles")).to_contain_text("excluded from matching: 2, 7")
    expect(console.locator("#health .tiles")).to_contain_text("disk is full")
    expect(console.locator("#health .tiles")).to_contain_text("is dead")
    expect(console.locator("#health .tiles")).to_contain_text("controller is not polling")
    expect(console.locator("#service-status")).to_contain_text("In service")
    check_layout(console, "health-warnings")


def hold_requests(page, url_pattern):
    """Leave matching requests unanswered, and return the list that collects their routes."""
    routes = []
    page.route(url_pattern, lambda route: routes.append(route))
    return routes


def open_console_page(open_page, server, page_name):
    console = open_page(server)
    activate_control(console, page_name, "link")
    return console


def test_console_frozen_stopped_and_restarted_server_is_reported(
    open_page, capture_source, tmp_path
):
    gallery_path = tmp_path / "gallery.db"
    with serve_scripted_station(capture_source, gallery_path) as server:
        console = open_console_page(open_page, server, "Health")
        tiles = console.locator("#health .tiles")
        expect(tiles).to_contain_text("Working")
        routes = hold_requests(console, "**/api/**")
        expect(console.locator("#service-status")).to_contain_text("No contact")
        expect(tiles).not_to_contain_text("Working")
        assert routes
        console.unroute_all(behavior="ignoreErrors")
        expect(tiles).to_contain_text("Identifies palms")
    expect(tiles).to_contain_text("Unknown")
    check_layout(console, "health-unknown")
    options = {
        "address": ridgelight.Address(port=int(server.url.rpartition(":")[2])),
        "settings": ridgelight.Settings(trait="knuckle"),
    }
    with serve_scripted_station(capture_source, gallery_path, **options):
        expect(tiles).to_contain_text("Identifies knuckles")


def test_console_lockout_with_hand_in_view_reads_paused(open_page, capture_source, tmp_path):
    policy = replace(FAST_POLICY, failures=1, pause_s=TIMEOUT_S)
    with (
        serve_scripted_station(capture_source, tmp_path / "gallery.db", policy=policy) as server,
        create_client(server) as api,
    ):
        console = open_page(server)
        capture_source.hold_hand(make_sample(1))
        expect(console.locator("#service-status")).to_contain_text("Paused")
        assert not api.get("/api/health").json()["deciding"]


def test_kiosk_failed_first_request_is_retried_and_revoked_token_is_explained(open_page, server):
    def fail_first_request(page):
        page.route("**/api/session", lambda route: route.abort(), times=1)

    gallery = server.controller.station.gallery
    token = ridgelight.issue_token(gallery, "lobby", "kiosk")
    kiosk = open_page(server, f"/kiosk#token={token}", None, before_load=fail_first_request)
    expect(kiosk.locator(".title")).to_have_text("Ready")
    ridgelight.revoke_token(gallery, "lobby")
    expect(kiosk.get_by_role("dialog")).to_contain_text("revoked token")


def test_console_seventh_tab_loads_people(open_page, server):
    for _ in range(7):
        console = open_console_page(open_page, server, "People")
        expect(console.locator("#service-status")).to_contain_text("In service")
        expect(console.locator("#people")).to_contain_text("Nobody is enrolled")


def test_kiosk_claim_prompt_long_name_and_denial_are_displayed(open_page, capture_source, tmp_path):
    name, policy = "W" * 200, replace(FAST_POLICY, result_display_s=TIMEOUT_S)
    with serve_scripted_station(
        capture_source, tmp_path / "gallery.db", policy=policy, mode="verify"
    ) as server:
        controller = server.controller
        person_id = controller.station.enroll(name, create_palm_rois(1, 2)).person
        kiosk = open_page(server, "/kiosk", "kiosk")
        panel = kiosk.get_by_role("status")
        expect(panel).to_contain_text("Badge first")
        check_layout(kiosk, "kiosk-claim")
        decisions = []
        with controller.decisions.register_subscriber(decisions.append):
            controller.begin_claim(person_id)
            capture_source.hold_hand(make_sample(1))
            expect(panel).to_contain_text(name)
        match_color = panel.evaluate("panel => getComputedStyle(panel).backgroundColor")
        for access, title in (
            ("pending", "Please wait"),
            ("denied", "No entry"),
            ("undelivered", "Door not opened"),
        ):
            controller.report_access(access, decisions[0])
            expect(panel).to_contain_text(title)
            expect(panel).not_to_have_css("background-color", match_color)
        check_layout(kiosk, "kiosk-undelivered")
        for width, height in ((360, 740), (800, 480)):
            kiosk.set_viewport_size({"width": width, "height": height})
            for selector in (".title", ".identity", ".message"):
                expect(kiosk.locator(selector)).to_be_in_viewport(ratio=0.99)
            assert kiosk.locator(".identity").evaluate("p => p.scrollHeight < p.clientHeight + 5")
        controller.report_access("granted", decisions[0])
        expect(panel).to_have_css("background-color", match_color)


def test_console_new_scan_clears_images_retries_them_and_keeps_focus(
    open_page, server, api, capture_source
):
    server.controller.station.enroll("person-1", create_palm_rois(1, 2))
    present_hand(api, capture_source, make_sample(1))
    console = open_console_page(open_page, server, "Scans")
    figure = console.locator("[data-subject=region]")
    expect(figure).to_have_attribute("data-state", "loaded")
    console.locator("#scans li button").focus()
    routes = hold_requests(console, "**/*.png*")
    present_hand(api, capture_source, make_sample(2))
    expect(console.locator("#decision")).to_contain_text("No match")
    assert figure.locator("canvas").evaluate("canvas => canvas.width") == 1
    expect(console.locator("#scans li button").last).to_be_focused()
    expect(console.locator("[data-subject=enrolled] figcaption")).to_contain_text("person-1")
    console.route("**/*.png*", lambda route: route.abort())
    for route in routes:
        route.abort()
    expect(figure).to_have_attribute("data-state", "failed")
    console.unroute_all(behavior="ignoreErrors")
    expect(figure.locator("canvas")).not_to_have_js_property("width", 1)


def test_console_enrollment_form_keeps_refused_name_and_reports_unusable_knuckle(
    open_page, server, api, capture_source
):
    console = open_console_page(open_page, server, "Enrol")
    name_input = console.get_by_label("Name", exact=True)
    progress = console.locator("#enrollment-progress")
    methods = []
    console.on("request", lambda request: methods.append(request.method))
    name_input.fill("person-1")
    console.get_by_label("Right palm").uncheck()
    console.get_by_label("Left ring finger knuckle").check()
    console.get_by_role("button", name="Start enrolment").dblclick()
    expect(progress).to_contain_text("cannot recognise them without a palm")
    assert [method for method in methods if method != "GET"] == ["POST"]
    server.controller.enrollment.abort_enrollment("refused", "the samples disagree")
    expect(progress).to_contain_text("was refused")
    expect(name_input).to_have_value("person-1")
    expect(name_input).to_be_focused()
    activate_control(console, "Start enrolment")
    expect(progress).to_contain_text("Enrolling person-1")
    for pose_seed in range(3):
        roi = replace(create_roi("knuckle", 1, pose_seed), hand="left", finger="ring")
        present_hand(api, capture_source, replace(make_sample(1), roi=roi))
    expect(progress).to_contain_text("are stored, but this station cannot recognise")
    expect(name_input).to_have_value("")
    expect(console.locator("#instances :checked")).to_have_accessible_name("Right palm")
    check_layout(console, "enrollment-unusable")


def test_console_people_actions_change_gallery_and_keep_focus(open_page, server):
    station = server.controller.station
    person_id = station.enroll("Søren", create_palm_rois(1, 2)).person
    station.enroll("Zora", create_palm_rois(2, 2))
    console = open_console_page(open_page, server, "People")
    activate_control(console, "Rename Søren")
    console.get_by_label("New name").fill("Łukasz")
    console.keyboard.press("Enter")
    expect(console.get_by_label("Rename Łukasz")).to_be_focused()
    activate_control(console, "Credential of Łukasz")
    console.get_by_label("Number").fill(str(2**64 - 1))
    console.keyboard.press("Enter")
    expect(console.get_by_label("Credential of Łukasz")).to_have_text(str(2**64 - 1))
    assert station.gallery.get_credential(person_id) == 2**64 - 1
    check_layout(console, "people-credential")
    console.get_by_label("Search").fill("lukasz")
    expect(console.locator("#people tbody bdi")).to_have_text(["Łukasz"])
    with console.expect_download() as download_info:
        activate_control(console, "Export Łukasz")
    assert zipfile.is_zipfile(download_info.value.path())
    activate_control(console, "Remove palm of Łukasz")
    activate_control(console, "Remove permanently")
    expect(console.locator("#people tbody")).to_contain_text("No samples")
    expect(console.get_by_role("heading", level=2, name="People")).to_be_focused()


def test_console_history_pages_keep_position_and_filters_apply_to_csv(open_page, server):
    gallery = server.controller.station.gallery
    person_id = server.controller.station.enroll("Søren", create_palm_rois(1, 2)).person
    for duration_s in range(110):
        gallery.log_event("pause", None, {"duration_s": duration_s})
    with attribute_events_to("north", "badge-reader"):
        gallery.log_event("verify", person_id, {"decision": "no_match", "live": True})
        gallery.log_event("identify", person_id, {"decision": "match", "gate": "late"})
        gallery.log_event("suspected_fake", None, {"decision": "retake", "gate": "flat"})
    console = open_console_page(open_page, server, "History")
    rows = console.locator("#history tbody tr")
    expect(rows).to_have_count(50)
    expect(rows.nth(0)).to_contain_text("Suspected fake")
    expect(rows.nth(1)).to_contain_text("Late match withheld")
    expect(rows.nth(2)).to_contain_text("Claimed to be Sørennorthbadge-reader")
    expect(rows.nth(2)).to_contain_text(re.compile("CES?T"))
    check_layout(console, "history-events")
    last_row_text = rows.last.text_content()
    activate_control(console, "Older")
    expect(rows.first).to_contain_text("62 s")
    expect(rows.first).to_be_in_viewport()
    gallery.log_event("backup")
    activate_control(console, "Newer")
    expect(rows.last).to_have_text(last_row_text)
    expect(rows.last).to_be_in_viewport()

    console.get_by_role("combobox", name="Station").select_option("north")
    expect(rows).to_have_count(3)
    console.get_by_role("combobox", name="Person").fill("Søren")
    console.keyboard.press("Enter")
    expect(rows).to_have_count(2)
    with console.expect_download() as download_info:
        activate_control(console, "Export CSV")
    lines = Path(download_info.value.path()).read_text(encoding="utf-8-sig").splitlines()
    exported_rows = list(csv.DictReader(lines))
    assert [row["event"] for row in exported_rows] == ["identify", "verify"]
    assert exported_rows[0]["time"].endswith(("+01:00", "+02:00"))
    console.get_by_label("Until").fill("2020-01-01T00:00")
    expect(console.locator("#history .pager")).to_contain_text("No event matches")
