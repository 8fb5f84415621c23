from datetime import UTC, datetime

from ridgelight.live.models import LiveDecision
from tests.support.live_station import TIMEOUT_S, make_sample, present_hand, subscribe_to_events
from tests.support.palms import create_palm_rois, write_palm_file


def test_stream_decisions_omits_earlier_decisions_and_uploads(
    server, station, capture_source, api, tmp_path
):
    person_id = station.enroll("person-1", create_palm_rois(1)).person
    with subscribe_to_events(server) as decisions:
        present_hand(api, capture_source, make_sample(1))
        event = decisions.get(timeout=TIMEOUT_S)
    assert (event["decision"], event["person"], event["simulated"]) == ("match", person_id, True)
    assert datetime.fromisoformat(event["expires"]) > datetime.fromisoformat(event["time"])
    present_hand(api, capture_source, make_sample(1))
    with subscribe_to_events(server, **{"Last-Event-ID": event["id"]}) as decisions:
        files = {"file": ("a.npy", write_palm_file(tmp_path, 1, 7).read_bytes())}
        summary = api.post("/api/uploads/identify", files=files, data={"live": "true"}).json()
        assert (summary["identity"], summary["live"]) == ("person-1", False)
        assert api.get("/api/history").json()[0]["detail"]["live"] is False
        present_hand(api, capture_source, make_sample(2))
        assert decisions.get(timeout=TIMEOUT_S)["decision"] == "no_match"


def test_stream_decisions_expired_decision_is_not_sent(server, capture_source, api):
    past_time = datetime(2000, 1, 1, tzinfo=UTC)
    expired_match = LiveDecision(
        id="0",
        time=past_time,
        expires=past_time,
        decision="match",
        identity="person-1",
        person="1",
        trait="palm",
        simulated=True,
        station="door-1",
        actor="rig",
    )
    with subscribe_to_events(server) as decisions:
        server.controller.decisions.publish_event(expired_match)
        present_hand(api, capture_source, make_sample(2))
        assert decisions.get(timeout=TIMEOUT_S)["decision"] == "no_match"
