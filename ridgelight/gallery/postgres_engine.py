"""PostgreSQL connections on which every wait has a timeout. Requires the ``postgres`` extra."""

from typing import Any

import psycopg
from psycopg.pq import TransactionStatus
from sqlalchemy import URL, Engine, create_engine, event

RESPONSE_TIMEOUT_S = 30.0
"""Client-side limit on one response. TCP keepalives cannot detect a suspended server process."""

_CONNECTION_DEFAULTS = {"connect_timeout": "5", "tcp_user_timeout": "10000", "keepalives_idle": "5"}
# The server aborts a suspended writer's transaction before the next writer's lock wait times out.
# A nonzero value from the URL or the server's configuration takes precedence.
_SET_DEFAULT_TIMEOUTS = """
    SELECT set_config(name, timeout, false)
    FROM (VALUES ('idle_in_transaction_session_timeout', '20s'), ('lock_timeout', '25s'))
        AS defaults (name, timeout)
    WHERE current_setting(name) = '0'
"""


class _TimeoutConnection(psycopg.Connection[Any]):
    """A connection that closes itself if the server does not respond."""

    def wait(self, *args: Any, **kwargs: Any) -> Any:
        try:
            return super().wait(*args, **{"timeout": RESPONSE_TIMEOUT_S, **kwargs})
        except psycopg.OperationalError:
            if self.pgconn.transaction_status != TransactionStatus.ACTIVE:
                raise
            self.pgconn.finish()
            raise psycopg.OperationalError(
                f"no response from the server within {RESPONSE_TIMEOUT_S:g} s"
            ) from None


def create_postgres_engine(url: URL) -> Engine:
    """Return a pooled engine for `url`, whose query parameters override the defaults."""
    url = url.set(drivername="postgresql+psycopg", query={**_CONNECTION_DEFAULTS, **url.query})
    engine = create_engine(url, pool_pre_ping=True, hide_parameters=True)
    event.listen(engine, "do_connect", _open_connection)
    return engine


def _open_connection(
    _dialect: object, _record: object, args: list[Any], kwargs: dict[str, Any]
) -> _TimeoutConnection:
    connection = _TimeoutConnection.connect(*args, **kwargs)
    connection.execute(_SET_DEFAULT_TIMEOUTS)
    connection.commit()
    return connection
