"""The listening address of a station, its TLS files and its allowed host names."""

import ipaddress
import socket
import ssl
from pathlib import Path
from typing import Annotated

from cryptography import x509
from pydantic import Field
from pydantic.dataclasses import dataclass

from ridgelight.live.argument_validation import ArgumentValidationMixin
from ridgelight_core.errors import InputError

_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "[::1]")
_WILDCARD_ADDRESSES = ("", "0.0.0.0", "::")


@dataclass(frozen=True)
class Address(ArgumentValidationMixin):
    """The address on which `serve` listens.

    Parameters
    ----------
    host : str
        IP address or host name. Any address other than loopback requires TLS.
    port : int
        TCP port; 0 selects a free one.
    tls_cert, tls_key : path, optional
        PEM files of the certificate chain and of its unencrypted private key.

    Raises
    ------
    InputError
        If a parameter is invalid, or if `host` requires TLS and the files are missing.
    """

    host: Annotated[str, Field(pattern=r"^[\w.:%-]*$", max_length=253)] = "127.0.0.1"
    port: Annotated[int, Field(ge=0, le=65535)] = 8420
    tls_cert: Path | None = None
    tls_key: Path | None = None

    def __post_init__(self) -> None:
        if self.tls_cert and self.tls_key:
            _validate_certificate(self.tls_cert, self.tls_key)
        elif self.tls_cert or self.tls_key:
            raise InputError(
                "TLS requires both a certificate and a key",
                hint="set {parameter}",
                parameter="tls_key" if self.tls_cert else "tls_cert",
            )
        elif not _is_loopback(self.host):
            raise InputError(
                f"host {self.host!r} is not a loopback address, so it needs TLS",
                hint="set {parameter} and its key",
                parameter="tls_cert",
            )

    @property
    def allowed_hosts(self) -> list[str]:
        """Valid values of the Host header, preferred first. Others indicate DNS rebinding."""
        hosts = _read_certificate_hosts(self.tls_cert) if self.tls_cert else []
        if self.host not in _WILDCARD_ADDRESSES:
            hosts.append(self.host)
        hosts.sort(key=lambda host: (host != self.host, host.startswith("*")))
        return [*(f"[{host}]" if ":" in host else host for host in hosts), *_LOOPBACK_HOSTS]

    def create_listener(self) -> socket.socket:
        """Bind and return a listening socket, or raise `InputError`."""
        family = socket.AF_INET6 if ":" in self.host else socket.AF_INET
        try:
            listener = socket.create_server((self.host, self.port), family=family)
        except OSError as error:
            raise InputError(f"cannot listen: {error.strerror}") from None
        # Connections inherit this. Nagle's algorithm would delay small responses by 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        return listener

    def format_url(self, bound_port: int) -> str:
        """Return the base URL of a server that listens on `bound_port`."""
        host = next(host for host in self.allowed_hosts if not host.startswith("*"))
        return f"{'https' if self.tls_cert else 'http'}://{host}:{bound_port}"


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def _validate_certificate(certificate_path: Path, key_path: Path) -> None:
    try:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(certificate_path, key_path, password="")
    except ssl.SSLError:
        cause = "not a PEM certificate with a matching unencrypted key"
    except OSError as error:
        cause = str(error.strerror)
    else:
        return
    raise InputError(f"{certificate_path} and {key_path}: {cause}")


def _read_certificate_hosts(path: Path) -> list[str]:
    """Return the subject alternative names, or else the common names."""
    certificate = x509.load_pem_x509_certificate(path.read_bytes())
    try:
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except x509.ExtensionNotFound:
        common_names = certificate.subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)
        return [str(name.value) for name in common_names]
    ip_addresses = names.get_values_for_type(x509.IPAddress)
    return [*names.get_values_for_type(x509.DNSName), *map(str, ip_addresses)]
