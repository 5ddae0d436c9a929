"""Whatever bytes the decoders are given, only the project's own errors come out."""

import shutil
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rarefed_common.authority import create_consortium
from rarefed_common.bundle import Role, load_bundle
from rarefed_common.errors import IntegrityError, ProtocolError, RarefedError
from rarefed_common.federation_key import FederationKey, Keyring
from rarefed_common.paillier import Product
from rarefed_common.sealed_state import State
from rarefed_common.signed_job import read_job, sign_job
from rarefed_proto import sum_pb2 as pb
from tests.memory_federation import toy_job

TOKENS = st.sampled_from(
    [b"", b"0", b"-1", b"1e999", b"null", b"[]", b"{}", b'"', b"\xff", b"9" * 5000]
)
EDITS = st.lists(
    st.tuples(
        st.floats(0, 1), st.sampled_from([0, 1, 2, 40, 10**6]), TOKENS | st.binary(max_size=3)
    ),
    min_size=1,
    max_size=3,
)


def edited(content, edits):
    for where, length, replacement in edits:
        start = int(where * len(content))
        content = content[:start] + replacement + content[start + length :]
    return content


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fuzz") / "consortium"
    create_consortium(folder, ["a", "b", "c"], ["localhost"], key_bits=2048)
    return folder / "a"


@settings(max_examples=400)
@given(which=st.integers(0, 4), edits=EDITS)
def test_a_damaged_bundle_is_refused_or_gives_the_same_keys(bundle, which, edits):
    copy = shutil.copytree(bundle, bundle.with_name("copy"), dirs_exist_ok=True)
    file = sorted(copy.iterdir())[which]
    file.write_bytes(edited(file.read_bytes(), edits))
    with suppress(RarefedError):
        keys = load_bundle(copy, Role.SITE).keyring.keys
        assert keys == load_bundle(bundle, Role.SITE).keyring.keys


@settings(max_examples=200)
@given(edits=EDITS)
def test_a_damaged_key_or_job_gives_a_clear_error(small_key, edits):
    with suppress(RarefedError):
        assert FederationKey.from_bytes(edited(small_key.to_bytes(), edits)).root
    signed = sign_job(toy_job(), small_key)
    signed.spec = edited(signed.spec, edits)
    with suppress(RarefedError):
        assert read_job(signed).data.classes


@given(header=st.binary(min_size=1, max_size=60), seal=st.binary(max_size=100))
def test_no_made_up_seal_or_state_verifies(small_key, header, seal):
    with pytest.raises(IntegrityError):
        small_key.unseal(b"context", seal)
    with pytest.raises((IntegrityError, ProtocolError)):
        State.verify(pb.SignedJob(), pb.SealedState(header=header, seal=seal), Keyring([small_key]))


@given(upload=st.binary(max_size=1100) | st.binary(min_size=1024, max_size=1024))
def test_an_upload_is_taken_whole_or_refused(small_key, upload):
    product = Product(small_key.paillier.n, 2)
    try:
        product.multiply(upload)
    except ProtocolError:
        upload = b""
    assert product.to_bytes() == upload
