"""One whole sum, arithmetic only, beside sf-heu's ZPaillier at the same key size and packing,
beside tuned CKKS, and beside GMP's multiplications alone. It fails if rarefed misses its target.

All run on one core and are timed in CPU seconds. They take turns, site by site, so that a change
in the machine's speed meets all alike. Keys and key tables are made first.
Ours also pays for key agreement, shares, masks and the tag, which the peers do not have.
"""

import argparse
import json
import subprocess
import sys
import time
from collections import defaultdict, deque
from contextlib import contextmanager
from itertools import repeat, starmap
from operator import mod, mul
from pathlib import Path

import gmpy2
import numpy as np
import tenseal
from rounds.systems import python_for

from rarefed_client.protocol.member import Member
from rarefed_client.protocol.noise_stock import NoiseStock
from rarefed_common.encoding import (
    Bounded,
    decode,
    default_bits,
    encode,
    split_bits,
    upper_bound,
    vector_bits,
)
from rarefed_common.federation_key import FederationKey
from rarefed_common.paillier import Cipher, Product
from rarefed_common.paillier_keys import DEFAULT_KEY_BITS
from rarefed_common.sum_rules import Packing
from rarefed_proto import sum_pb2 as pb

LEAST_RATIO = 12


class Stopwatch(defaultdict):
    def __init__(self):
        super().__init__(float)

    @contextmanager
    def __call__(self, stage):
        start = time.process_time()
        yield
        self[stage] += time.process_time() - start


def ours(layout, deltas, packing):
    key, clock, tables = FederationKey.generate(), Stopwatch(), Stopwatch()
    cipher = Cipher(key.paillier)
    with tables("once"):
        cipher.fit_tables(packing.count)
    names = [f"site-{i:03}" for i in range(len(deltas))]
    with clock("keys and shares"):
        members = {
            name: Member(name, key, NoiseStock(cipher), b"state", packing.vector_bits)
            for name in names
        }
        roster = [member.advertise(3) for member in members.values()]
        shares = {name: member.share(roster).by_peer for name, member in members.items()}
        for name, member in members.items():
            member.accept_shares({peer: shares[peer][name] for peer in names if peer != name})
    product, seeds = Product(cipher.n, packing.count), {}
    for (name, member), delta in zip(members.items(), deltas, strict=True):
        with clock("noise"):
            member.prepare_noise()
        with clock("encode, mask and encrypt"):
            upload = member.upload(encode(layout, {"delta": delta}))
        with clock("add"):
            product.multiply(upload.ciphertexts)
        seeds[name] = upload.noise_seed
        yield
    with clock("open"):
        releases = {name: member.release(names).sealed for name, member in members.items()}
        request = pb.Open(product=product.to_bytes(), noise_seeds=seeds, releases=releases)
        total = decode(layout, members[names[0]].open(request))["delta"]
    uploaded = upload.ByteSize() + pb.Shares(by_peer=shares[name]).ByteSize() + len(releases[name])
    return total, clock, tables["once"], uploaded + roster[-1].ByteSize()


def peer(layout, deltas, packing):
    clock, width = Stopwatch(), packing.plaintext_bits
    centre = 1 << (width - 1)  # its plaintexts are signed
    command = [python_for("heu"), Path(__file__).with_name("heu_sum.py"), str(DEFAULT_KEY_BITS)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as heu:

        def ask(plaintexts):
            print(json.dumps(plaintexts), file=heu.stdin, flush=True)
            return json.loads(heu.stdout.readline())

        for delta in deltas:
            with clock("encode and encrypt"):
                vector = gmpy2.f_mod_2exp(encode(layout, {"delta": delta}), packing.total_bits)
                plaintexts = [int(m) - centre for m in split_bits(vector, width, packing.count)]
            ask(plaintexts)
            yield
        answer = ask([])
    with clock("decrypt"):
        digits = [gmpy2.mpz(m) + len(deltas) * centre for m in answer["total"]]
        even, odd = (gmpy2.pack(digits[first::2], 2 * width) for first in (0, 1))
        total = decode(layout, even + (odd << width))["delta"]
    for stage, seconds in answer["seconds"].items():
        clock[stage] += seconds
    return total, clock


def ckks(deltas):
    """TenSEAL at its cheapest: two primes, and encryption under the secret key."""
    context = tenseal.context(
        tenseal.SCHEME_TYPE.CKKS,
        8192,
        coeff_mod_bit_sizes=[60, 40],
        encryption_type=tenseal.ENCRYPTION_TYPE.SYMMETRIC,
        n_threads=1,
    )
    context.global_scale = 2**40
    clock, total, uploaded = Stopwatch(), [], 0
    starts = range(0, deltas.shape[1], 4096)
    for number, start in enumerate(starts, start=1):
        with clock("encrypt"):
            own = deltas[:, start : start + 4096]
            uploads = [tenseal.ckks_vector(context, values).serialize() for values in own]
        with clock("add"):
            product, *others = (tenseal.ckks_vector_from(context, each) for each in uploads)
            for other in others:
                product += other
            sent = product.serialize()
        with clock("decrypt"):
            total += tenseal.ckks_vector_from(context, sent).decrypt()
        uploaded += len(uploads[0])
        if number % -(-len(starts) // len(deltas)) == 0:
            yield
    return np.array(total), clock, uploaded


def floor(ciphertexts, sites):
    samples = []
    for _ in range(sites):
        samples.append(multiplications(ciphertexts, sites))
        yield
    return np.mean(samples)


def in_turns(*runs):
    """What each generator returns."""
    results = {}
    while len(results) < len(runs):
        for run in (run for run in runs if run not in results):
            try:
                next(run)
            except StopIteration as end:
                results[run] = end.value
    return [results[run] for run in runs]


def multiplications(ciphertexts, sites):
    """CPU seconds of the multiplications and reductions of `ours`, on operands in the cache."""
    state, words = gmpy2.random_state(0), DEFAULT_KEY_BITS // 2

    def seconds(operation, *halves):
        """Of one operation, on numbers of so many half keys."""
        numbers = [
            gmpy2.mpz_urandomb(state, words * size).bit_set(words * size - 1) for size in halves
        ]
        start = time.process_time()
        deque(starmap(operation, repeat(numbers, 5000)), 0)
        return (time.process_time() - start) / 5000

    half, full = seconds(mul, 1, 1) + seconds(mod, 2, 1), seconds(mul, 2, 2) + seconds(mod, 4, 2)
    powers = 2 * (11 * seconds(mul, 1, 1) + 10 * full)  # 22 windows for each prime
    join = full + seconds(mul, 2, 2) + half + seconds(mul, 1, 1)
    encrypt = seconds(mod, 4, 2) + full + seconds(mul, 2, 2)
    add = seconds(mul, 4, 4) + seconds(mod, 8, 4)
    decrypt = 2 * (seconds(mod, 4, 2) + full + half) + half + seconds(mul, 1, 1)
    return ciphertexts * (sites * (powers + join + encrypt) + (sites - 1) * add + powers + decrypt)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--values", type=int, default=1_663_370)
    parser.add_argument("--sites", type=int, default=10)
    arguments = parser.parse_args()
    deltas = np.random.default_rng(0).normal(0, 0.01, (arguments.sites, arguments.values))
    bound, bits = sum(map(upper_bound, deltas)), default_bits(arguments.values)
    layout = [Bounded("delta", arguments.values, bound, arguments.sites, bits)]
    packing = Packing(vector_bits(layout), DEFAULT_KEY_BITS, arguments.sites)

    own, theirs, (ckks_total, ckks_clock, ckks_uploaded), floor_seconds = in_turns(
        ours(layout, deltas, packing),
        peer(layout, deltas, packing),
        ckks(deltas),
        floor(packing.count, arguments.sites),
    )
    (total, our_clock, table_seconds, uploaded), (peer_total, peer_clock) = own, theirs
    if not np.array_equal(total, peer_total):
        raise SystemExit("The two sums differ.")
    exact = deltas.sum(axis=0)
    figures = {
        "bytes_per_value": uploaded / arguments.values,
        "relative_rms_error": np.std(total - exact) / np.std(exact),
        "rarefed_table_seconds_once": table_seconds,
        **{f"rarefed: {stage}": seconds for stage, seconds in our_clock.items()},
        "rarefed_seconds": sum(our_clock.values()),
        **{f"sf-heu: {stage}": seconds for stage, seconds in peer_clock.items()},
        "sf_heu_seconds": sum(peer_clock.values()),
        "ratio": sum(peer_clock.values()) / sum(our_clock.values()),
        **{f"ckks: {stage}": seconds for stage, seconds in ckks_clock.items()},
        "ckks_seconds": sum(ckks_clock.values()),
        "ckks_bytes_per_value": ckks_uploaded / arguments.values,
        "ckks_relative_rms_error": np.std(ckks_total - exact) / np.std(exact),
        "floor_seconds": floor_seconds,
    }
    print(json.dumps({name: float(f"{value:.4g}") for name, value in figures.items()}, indent=1))
    if figures["ratio"] < LEAST_RATIO:
        sys.exit(f"MISSED: sf-heu should take {LEAST_RATIO} times as long.")


if __name__ == "__main__":
    main()
