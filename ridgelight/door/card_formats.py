"""Encoding of a credential as the bits of a card."""

from typing import Literal, NamedTuple

CardFormatName = Literal["raw32", "raw56", "raw64", "wiegand26", "wiegand34", "wiegand37"]


class CardData(NamedTuple):
    """`bit_count` bits, most significant first, padded with zeros to whole bytes."""

    content: bytes
    bit_count: int
    is_wiegand: bool


def encode_credential(credential: int, card_format: CardFormatName) -> CardData | None:
    """Return the card for `credential`, or None if it does not fit: truncation changes identity.

    In the Wiegand formats, `credential` is all bits between the two parity bits. For 26 bits that
    is ``facility_code * 65536 + card_number``.
    """
    is_wiegand, bit_count = card_format.startswith("wiegand"), int(card_format[-2:])
    payload_bit_count = bit_count - 2 if is_wiegand else bit_count
    if credential.bit_length() > payload_bit_count:
        return None
    bits = credential
    if is_wiegand:
        # With an odd count, both parities cover the middle bit.
        half_bit_count = (payload_bit_count + 1) // 2
        even_parity = (credential >> (payload_bit_count - half_bit_count)).bit_count() % 2
        odd_parity = 1 - (credential % (1 << half_bit_count)).bit_count() % 2
        bits = even_parity << (bit_count - 1) | credential << 1 | odd_parity
    padding_bit_count = -bit_count % 8
    content = (bits << padding_bit_count).to_bytes((bit_count + padding_bit_count) // 8)
    return CardData(content, bit_count, is_wiegand)
