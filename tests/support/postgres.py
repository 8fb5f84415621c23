"""A temporary PostgreSQL server on the loopback interface."""

import itertools
import os
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest


class PostgresServer:
    """Starts on construction. Its URLs contain a password, to test that none is printed."""

    def __init__(self):
        self._pg_ctl = shutil.which("pg_ctl") or max(
            Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None
        )
        if not self._pg_ctl:
            pytest.skip("PostgreSQL is missing: apt-get install postgresql")
        self._directory = Path(tempfile.mkdtemp(prefix="ridgelight-postgres-"))
        self._user = "postgres" if os.geteuid() == 0 else None  # PostgreSQL does not run as root.
        if self._user:
            shutil.chown(self._directory, self._user)
        with socket.create_server(("127.0.0.1", 0)) as listener:
            self._port = listener.getsockname()[1]
        self._database_counter = itertools.count()
        self._run_pg_ctl("initdb", "-o", "--auth=trust --username=tester --no-sync --encoding=UTF8")
        self.start()

    def start(self):
        options = f"-h 127.0.0.1 -p {self._port} -k {self._directory} -c fsync=off"
        self._run_pg_ctl("start", "--wait", "-l", self._directory / "log", "-o", options)

    def stop(self):
        self._run_pg_ctl("stop", "--wait", "-m", "fast")

    def remove(self):
        self.stop()
        shutil.rmtree(self._directory)

    def create_database(self):
        """Create an empty database and return its URL."""
        import psycopg

        name = f"gallery{next(self._database_counter)}"
        with psycopg.connect(self._build_url("postgres"), autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return self._build_url(name)

    def _build_url(self, database_name):
        return f"postgresql://tester:hunter2@127.0.0.1:{self._port}/{database_name}"

    def _run_pg_ctl(self, *arguments):
        command = [self._pg_ctl, "-D", self._directory / "data", *arguments]
        subprocess.run(command, user=self._user, cwd="/", check=True, stdout=subprocess.DEVNULL)
