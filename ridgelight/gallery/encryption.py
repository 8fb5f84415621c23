"""The gallery's encryption key, which is stored separately from its data."""

import hmac
import secrets
from typing import Self

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from ridgelight.gallery.errors import GalleryCorruptError

KEY_SIZE = 32
NONCE_SIZE = 12
_HMAC_SIZE = 16


class EncryptionKey:
    """AES-256-GCM for values and HMAC-SHA-256 for lookups, each with its own derived subkey.

    Attributes
    ----------
    secret : bytes
        The master key, of `KEY_SIZE` bytes.
    check_value : bytes
        Key check value. The gallery stores it to detect a wrong key.
    """

    def __init__(self, secret: bytes) -> None:
        self.secret = secret
        # The three derivation labels are part of the storage format.
        self._cipher = AESGCM(hmac.digest(secret, b"seal", "sha256"))
        self._hmac_key = hmac.digest(secret, b"tag", "sha256")
        self.check_value = hmac.digest(secret, b"check", "sha256")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, EncryptionKey) and self.check_value == other.check_value

    @classmethod
    def generate(cls) -> Self:
        """Return a new random key."""
        return cls(secrets.token_bytes(KEY_SIZE))

    def encrypt(self, plaintext: bytes, associated_data: str) -> bytes:
        """Return a random nonce and the ciphertext. `associated_data` binds them to one row."""
        nonce = secrets.token_bytes(NONCE_SIZE)
        return nonce + self._cipher.encrypt(nonce, plaintext, associated_data.encode())

    def decrypt(self, ciphertext: bytes, associated_data: str) -> bytes:
        """Invert `encrypt`. Raise `GalleryCorruptError` if authentication fails."""
        try:
            view = memoryview(ciphertext)
            nonce, payload = view[:NONCE_SIZE], view[NONCE_SIZE:]
            return self._cipher.decrypt(nonce, payload, associated_data.encode())
        except InvalidTag, TypeError, ValueError:
            raise GalleryCorruptError(
                f"the gallery is corrupt: authentication failed for {associated_data!r}",
                hint="restore a backup",
            ) from None

    def compute_hmac(self, content: bytes) -> bytes:
        """Return the truncated HMAC of `content`, a blind index for equality lookups."""
        return hmac.digest(self._hmac_key, content, "sha256")[:_HMAC_SIZE]
