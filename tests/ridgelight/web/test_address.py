"""Validation of `Address`. No test in this module opens a socket."""

import pytest

from ridgelight import Address, InputError


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "door.example"])
def test_address_non_loopback_host_requires_tls(host, tls_paths):
    with pytest.raises(InputError, match="needs TLS"):
        Address(host)
    assert "door.example" in Address(host, 8420, *tls_paths).allowed_hosts


@pytest.mark.parametrize(
    "options",
    [{"port": -1}, {"port": 80.5}, {"port": "http"}, {"port": None}, {"host": 2130706433}],
    ids=str,
)
def test_address_invalid_value_raises_input_error_naming_field(options):
    with pytest.raises(InputError, match=next(iter(options))):
        Address(**options)


def test_address_host_with_control_character_raises_input_error(tls_paths):
    with pytest.raises(InputError, match="host"):
        Address("local\0host", 0, *tls_paths)


def test_address_tls_paths_as_strings_are_converted(tls_paths):
    assert Address("localhost", 0, *map(str, tls_paths)) == Address("localhost", 0, *tls_paths)
