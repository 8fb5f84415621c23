import pytest
from hypothesis import given
from hypothesis import strategies as st

from ridgelight.door.card_formats import encode_credential


def format_bits(card):
    return f"{int.from_bytes(card.content):0{8 * len(card.content)}b}"[: card.bit_count]


def test_encode_credential_wiegand26_equals_manually_computed_card():
    # Facility code 90 and card number 324. The halves contain 4 and 3 ones.
    card = encode_credential(90 * 65536 + 324, "wiegand26")
    assert format_bits(card) == "0" + "01011010" + "0000000101000100" + "0"


@pytest.mark.parametrize(("bit_count", "parity_span"), [(26, 13), (34, 17), (37, 19)])
@given(data=st.data())
def test_encode_credential_wiegand_has_payload_and_parities(bit_count, parity_span, data):
    credential = data.draw(st.integers(0, 2 ** (bit_count - 2) - 1))
    bits = format_bits(encode_credential(credential, f"wiegand{bit_count}"))
    assert int(bits[1:-1], 2) == credential
    assert (bits[:parity_span].count("1") % 2, bits[-parity_span:].count("1") % 2) == (0, 1)


@pytest.mark.parametrize(("card_format", "bit_count"), [("wiegand26", 24), ("raw32", 32)])
def test_encode_credential_too_long_returns_none(card_format, bit_count):
    assert encode_credential(2**bit_count - 1, card_format)
    assert encode_credential(2**bit_count, card_format) is None
