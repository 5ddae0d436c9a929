import sys
import tomllib

import pytest

from rarefed_client.tables import read_records
from rarefed_common.errors import RarefedError
from rarefed_common.job import make_job
from rarefed_lab.demo_data import demo_job, write_hospitals


def test_ten_unlike_hospitals_fit_their_job(tmp_path):
    paths = write_hospitals(tmp_path)
    text = demo_job(tmp_path)
    labels = [read_records(path, make_job(tomllib.loads(text)).data).labels for path in paths]
    assert [path.name for path in paths] == [f"hospital-{i:02}.csv" for i in range(1, 11)]
    assert sum(map(len, labels)) == 4312
    assert max(own.mean() for own in labels) > 3 * min(own.mean() for own in labels) > 0
    assert text == demo_job(paths) and "Left out" not in text and "LEAK" not in text
    assert "surpyval" not in sys.modules


def test_the_seed_decides_the_hospitals(tmp_path):
    first, again, other = (write_hospitals(tmp_path, seed)[0].read_bytes() for seed in (1, 1, 2))
    assert first == again != other


def test_a_missing_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "surpyval", None)
    with pytest.raises(RarefedError, match=r"rarefed\[demo\]"):
        write_hospitals(tmp_path)
