from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from ridgelight import Presentation, Rig, render_scan, save_session
from tests.support.live_station import ScriptedCaptureSource, create_client, serve_scripted_station
from tests.support.uploads import read_files


@pytest.fixture
def capture_source():
    return ScriptedCaptureSource()


@pytest.fixture
def server(capture_source, tmp_path):
    with serve_scripted_station(capture_source, tmp_path / "gallery.db") as server:
        yield server


@pytest.fixture
def station(server):
    return server.controller.station


@pytest.fixture
def api(server):
    """An HTTP client with the operator token."""
    with create_client(server) as client:
        yield client


@pytest.fixture(scope="session")
def palm_scan():
    return render_scan(Rig.reference().binned(2), Presentation(person=4))


@pytest.fixture(scope="session")
def session_files(palm_scan, tmp_path_factory):
    """The content of each file of `palm_scan` as a session, by name."""
    save_session(palm_scan, directory := tmp_path_factory.mktemp("upload") / "session")
    return read_files(directory)


@pytest.fixture
def tls_paths(tmp_path):
    """The paths of a self-signed certificate for localhost and door.example, and of its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC)
    subject, validity = x509.Name.from_rfc4514_string("CN=test"), timedelta(days=1)
    hosts = x509.SubjectAlternativeName([x509.DNSName("localhost"), x509.DNSName("door.example")])
    certificate = (
        x509.CertificateBuilder(
            subject, subject, key.public_key(), 1, now - validity, now + validity
        )
        .add_extension(hosts, critical=False)
        .sign(key, hashes.SHA256())
    )
    encoding, key_format = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    certificate_path, key_path = tmp_path / "cert.pem", tmp_path / "key.pem"
    certificate_path.write_bytes(certificate.public_bytes(encoding))
    key_path.write_bytes(key.private_bytes(encoding, key_format, serialization.NoEncryption()))
    return certificate_path, key_path
