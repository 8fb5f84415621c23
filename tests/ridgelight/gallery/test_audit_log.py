from datetime import UTC, datetime

import pytest

from ridgelight import Gallery
from ridgelight.gallery.audit_log import select_events
from ridgelight.gallery.models import EventFilter


@pytest.mark.parametrize(
    "event_filter",
    [
        EventFilter(kinds=["identify"]),
        EventFilter(since=datetime(2020, 1, 1, tzinfo=UTC), until=datetime(2030, 1, 1, tzinfo=UTC)),
    ],
)
def test_select_events_filtered_page_does_not_sort_all_matches(event_filter):
    with Gallery.temporary() as gallery, gallery.database.begin_read() as connection:
        statements = []
        connection.connection.set_trace_callback(statements.append)
        select_events(connection, 100, None, event_filter)
        plan = connection.exec_driver_sql(f"EXPLAIN QUERY PLAN {statements[-1]}").all()
    assert not any("TEMP B-TREE" in step.detail for step in plan)
