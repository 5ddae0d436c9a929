import json
import os
import threading
import warnings

import numpy as np
import pytest
import torch
from threadpoolctl import threadpool_info

from rarefed_client.program import SiteProgram
from rarefed_client.site_data import read_data
from rarefed_common.errors import DataError, OutOfRange, RarefedError, TrainingError
from rarefed_lab.simulate import simulate
from rarefed_lab.sites import name_sites
from tests.made_up import hospitals, job, trained


def test_the_order_of_the_sites_does_not_matter():
    backwards = simulate(job(), dict(reversed(hospitals().items())), device="cpu")
    assert np.array_equal(backwards.model.weight, trained().model.weight)
    assert backwards.metrics["auc"] > 0.75


def test_sites_that_work_side_by_side_give_the_same_model(monkeypatch, tmp_path):
    monkeypatch.setattr("rarefed_lab.simulate._ROWS_FOR_THREADS", 1)
    hybrid = job("imbalance.resampling=hybrid")
    for cores in (1, 3):
        simulate(hybrid, hospitals(), tmp_path / str(cores), device="cpu", cores=cores)
    files = [path.relative_to(tmp_path / "1") for path in tmp_path.glob("1/sites/**/*.*")]
    assert len(files) == 3 * len(hospitals())
    for path in files:
        assert (tmp_path / "1" / path).read_bytes() == (tmp_path / "3" / path).read_bytes()


def test_readers_in_threads_leave_the_callers_warnings_on(monkeypatch):
    first, second, *_ = (sites := dict(sorted(hospitals().items()))).values()
    first_in, second_in, first_out = (threading.Event() for _ in range(3))

    def read(source, schema):
        if source is first:
            with warnings.catch_warnings(action="ignore"):
                first_in.set()
                assert second_in.wait(20)
            first_out.set()
        elif source is second:
            assert first_in.wait(20)
            with warnings.catch_warnings(action="ignore"):
                second_in.set()
                assert first_out.wait(20)
        return read_data(source, schema)

    monkeypatch.setattr("rarefed_lab.simulate.read_data", read)
    simulate(job("training.rounds=1"), sites, device="cpu", cores=2)
    assert ("ignore", None, Warning, None, 0) not in warnings.filters


@pytest.mark.parametrize(("sitting_out", "min_sites"), [(1, 5), (3, 3)])
def test_min_sites_decides_how_many_may_sit_out(monkeypatch, sitting_out, min_sites):
    sites, contribute = hospitals(6), SiteProgram.contribute

    def out_of_range_at_some(self, plan, parts):
        if plan.kind == "train" and self._name in list(sites)[:sitting_out]:
            raise OutOfRange("not finite")
        return contribute(self, plan, parts)

    monkeypatch.setattr(SiteProgram, "contribute", out_of_range_at_some)
    assert simulate(job(f"federation.min_sites={min_sites}"), sites).metrics["auc"] > 0.7
    with pytest.raises(TrainingError, match="Too many sites had values out of range"):
        simulate(job(f"federation.min_sites={min_sites + 1}"), sites)


def test_each_site_gets_its_own_results(tmp_path):
    result = simulate(job(), hospitals(), tmp_path)
    own = [json.loads(path.read_text()) for path in sorted(tmp_path.glob("sites/*/own-*.json"))]
    assert [each["site"] for each in own] == result.sites == list(result.site_scores)
    assert sum(each["test_rows"] for each in own) == sum(result.fitted.test_rows)


def test_it_computes_on_one_thread_and_gives_the_callers_threads_back(monkeypatch):
    def settings():
        pools = {pool["filepath"]: pool["num_threads"] for pool in threadpool_info()}
        return torch.get_num_threads(), pools, dict(os.environ)

    def interrupt(step):
        during.append(settings())
        raise KeyboardInterrupt

    monkeypatch.setenv("OMP_NUM_THREADS", "7")
    monkeypatch.delenv("MKL_NUM_THREADS", raising=False)
    original, during = torch.get_num_threads(), []
    torch.set_num_threads(3)
    try:
        before = settings()
        with pytest.raises(KeyboardInterrupt):
            simulate(job(), hospitals(), on_step=interrupt)
        assert settings() == before
    finally:
        torch.set_num_threads(original)
    assert {during[0][0], *during[0][1].values()} == {1}


def test_a_fallback_names_its_site(caplog):
    sites = hospitals()
    sites["site-2"]["outcome"] = "lived"
    simulate(job("imbalance.resampling=smote"), sites)
    (message,) = (text for text in caplog.messages if "Resampling" in text)
    assert message.startswith("site-2: Resampling by smote: the rows are left unchanged")


def test_a_remark_on_the_data_names_its_site(caplog):
    sites = hospitals()
    sites["site-3"].loc[0, "outcome"] = None
    simulate(job(), sites)
    assert [message.partition(":")[0] for message in caplog.messages] == ["site-3"]


def test_bad_data_names_its_site_and_leaves_no_folder(tmp_path):
    sites = hospitals()
    del sites["site-3"]["age"]
    with pytest.raises(DataError, match=r"^site-3: .*no column 'age'"):
        simulate(job(), sites, tmp_path / "out")
    assert not list(tmp_path.iterdir())


def test_a_bad_folder_fails_before_any_step(tmp_path):
    (tmp_path / "out").touch()
    with pytest.raises(RarefedError, match="not a folder"):
        simulate(job(), hospitals(), tmp_path / "out", on_step=pytest.fail)


def touched(folder, names):
    for name in names:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).touch()
    return [folder / name for name in names]


def test_sites_are_named_after_their_files(tmp_path):
    files = touched(tmp_path, ["b.csv.gz", "St Mary.xlsx", "a.tsv"])
    assert name_sites(job(), files) == {"St-Mary": files[1], "a": files[2], "b": files[0]}


@pytest.mark.parametrize(
    ("names", "setting", "words"),
    [
        (["a.csv", "b.csv"], "name=x", "at least 3 sites, not 2"),
        (["x/a.csv", "y/a.tsv", "b.csv"], "name=x", "y/a.tsv would both be the site 'a'"),
        (["a.csv", "A.tsv", "b.csv"], "name=x", "case does not count"),
        (["a.csv", "b.csv", "coordinator.csv"], "name=x", "reserved"),
        (["a.csv", "b.csv", "c.csv"], "training.sites_per_round=4", "sites_per_round is 4"),
        (["a.csv", "b.csv", "c.csv"], "federation.min_sites=4", "min_sites is 4"),
        ([f"{n}.csv" for n in range(1025)], "name=x", "at most 1024 sites"),
    ],
)
def test_files_that_make_no_federation_are_refused(tmp_path, names, setting, words):
    with pytest.raises(RarefedError, match=words):
        name_sites(job(setting), touched(tmp_path, names))


def test_a_pattern_that_matched_nothing_is_called_missing(tmp_path):
    with pytest.raises(DataError, match=r"\*\.csv does not exist"):
        name_sites(job(), [tmp_path / "*.csv"])
