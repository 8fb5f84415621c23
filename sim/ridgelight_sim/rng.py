"""Deterministic random number generators, seeded by keys."""

import hashlib

import numpy as np


def create_rng(*keys: object) -> np.random.Generator:
    """Return a generator whose sequence depends only on the string forms of `keys`.

    The keys, such as ``("palm creases", person, hand)``, define the simulated subjects. Changing
    one, or the order of the draws from its generator, changes every rendered scan.
    """
    digest = hashlib.blake2b("/".join(map(str, keys)).encode(), digest_size=16).digest()
    return np.random.Generator(np.random.SFC64(int.from_bytes(digest)))
