"""Long pseudo-random numbers from short seeds."""

from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from gmpy2 import mpz

SEED_BYTES = 32


def expand(seed: bytes, length: int) -> mpz:
    """`length` bytes of AES-256-CTR as a number. A seed must serve one purpose only."""
    stream = Cipher(algorithms.AES(seed), modes.CTR(bytes(16))).encryptor()
    return mpz.from_bytes(stream.update(bytes(length)), "little")
