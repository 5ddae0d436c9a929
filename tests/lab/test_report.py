import base64
import html
import re
import shutil
import tomllib
from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from playwright.sync_api import sync_playwright
from sklearn.metrics import roc_auc_score

from rarefed_client.fitted import METRICS, Coefficient
from rarefed_common.job import make_job
from rarefed_lab.report import comparison_rows, render_report, write_comparison
from rarefed_lab.report.comparison import findings
from rarefed_lab.report.page import odds_ratio
from rarefed_lab.report.reading import auc_margin, cautions
from rarefed_lab.report.single import MAX_COEFFICIENTS
from rarefed_lab.status_text import columns
from tests.made_up import ODD_CLASSES, ODD_COLUMN, ODD_LEVELS, trained, trained_on_odd_words

NEWTON = "training.algorithm=newton", "training.rounds=12"


def changed(result, **fields):
    return replace(result, fitted=replace(result.fitted, **fields))


def sound(**metrics):
    """A result that calls for no care, until `metrics` change it."""
    fair = {"auc": 0.8, "calibration_slope": 1.0, "mean_risk": 0.1, "prevalence": 0.1}
    result = trained(*NEWTON)
    confusion = [[8000, 1000], [500, 500]]
    return changed(result, metrics=result.metrics | fair | metrics, confusion=confusion)


def words_of(page):
    return " ".join(html.unescape(re.sub(r"(?s)<style.*</style>|<[^>]+>", " ", page)).split())


def test_the_summary_comes_first_and_states_the_results_numbers():
    result = trained()
    page = render_report(result, credit="Data by its makers.")
    (_, false_alarms), (missed, found) = result.fitted.confusion
    sections = "summary learning scores confusion coefficients imbalance sites cost provenance"
    assert re.findall(r'<section id="(\w+)"', page) == sections.split()
    for words in (
        f"whose risk is {100 * result.model.threshold:.1f} % or more",
        f"{found} with the outcome and {false_alarms} without. It missed {missed} ",
        f"AUC {result.metrics['auc']:.3f}",
        "A simulation",
        "Data by its makers.",
    ):
        assert words in words_of(page)
    assert "Every sum was encrypted" in render_report(replace(result, encrypted=True))


def test_the_page_holds_a_job_file_that_repeats_the_run():
    result = trained_on_odd_words(3)
    (text,) = re.findall(r"(?s)<pre>(.*)</pre>", render_report(result))
    assert make_job(tomllib.loads(html.unescape(text))) == result.job


def test_odds_ratios_show_only_where_they_are_valid():
    exact, averaged = trained(*NEWTON), trained()
    assert " ".join(odds_ratio(exact.fitted.coefficients[0])) in words_of(render_report(exact))
    assert "95 % interval</bdi>" not in render_report(averaged)
    assert averaged.fitted.odds_ratio_note in words_of(render_report(averaged))


@pytest.mark.parametrize(
    ("log_odds", "error", "expected"),
    [
        (0.7, 0.2, ["2.01", "1.36 to 2.98"]),
        (0.0116, 0.0046, ["1.012", "1.003 to 1.021"]),
        (2e-5, 5e-6, ["1.000020", "1.000010 to 1.000030"]),
        (-9, 0.1, ["0.000123", "0.000101 to 0.000150"]),
        (0.7, None, ["-", "-"]),
    ],
)
def test_an_odds_ratio_has_the_digits_that_its_interval_needs(log_odds, error, expected):
    term = Coefficient(outcome="a", column="b", log_odds=log_odds, effect=1, standard_error=error)
    assert odds_ratio(term) == expected


def test_a_wide_model_shows_its_strongest_coefficients():
    terms = [Coefficient(outcome="a", column=f"c{n}.", log_odds=1, effect=-n) for n in range(150)]
    shown = re.findall(r"c(\d+)\.<", render_report(changed(trained(), coefficients=terms)))
    assert shown == [str(n) for n in range(150 - MAX_COEFFICIENTS, 150)]


@pytest.mark.parametrize("confusion", [[[0, 0], [0, 0]], [[9, 0], [0, 0]]])
def test_undefined_measures_leave_no_junk(confusion, tmp_path):
    nothing = dict.fromkeys(METRICS)
    result = changed(
        trained(rows=12), metrics=nothing, metrics_at_half=nothing, confusion=confusion, curves={}
    )
    write_comparison({"a": result, "b": trained()}, tmp_path / "page.html", "")
    for page in (render_report(result), (tmp_path / "page.html").read_text()):
        assert not re.search(r"\b(nan|None(?!:)|inf)\b", words_of(page))


@pytest.mark.parametrize(
    ("metrics", "words"),
    [
        ({"auc": 0.55}, "little better than chance"),
        ({"auc": 0.99}, "gives the outcome away"),
        ({"calibration_slope": 0.7}, "too extreme"),
        ({"calibration_slope": 1.4}, "too close to the average"),
        ({"mean_risk": 0.12}, "than chance explains"),
    ],
)
def test_each_weakness_gets_its_caution(metrics, words):
    assert cautions(sound()) == []
    (caution,) = cautions(sound(**metrics))
    assert words in caution


def test_few_cases_and_unfinished_training_get_cautions():
    assert re.search("rarest class has .* had not settled", " ".join(cautions(trained())))
    assert "did not reach the exact fit" in cautions(changed(sound(), converged=False))[0]


def test_the_aucs_margin_matches_its_spread_over_samples():
    random, labels = np.random.default_rng(0), np.repeat([0, 1], [450, 50])
    aucs = [roc_auc_score(labels, random.normal(0.8 * labels)) for _ in range(300)]
    result = changed(sound(auc=np.mean(aucs)), confusion=[[400, 50], [20, 30]])
    assert auc_margin(result.fitted) == pytest.approx(1.96 * np.std(aucs), rel=0.15)


def test_a_notebooks_plot_style_neither_reaches_the_charts_nor_changes():
    plain = render_report(trained())
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        assert render_report(trained()) == plain
        assert matplotlib.rcParams["text.usetex"]
    for image in re.findall(r'base64,([^"]+)"', plain):
        assert b"<svg" in base64.b64decode(image)


def test_the_comparison_has_both_thresholds_in_80_columns():
    result = trained("imbalance.resampling=oversample")
    header, half, tuned, *_ = rows = comparison_rows({"undersample": result, "none": trained()})
    f1 = header.index("F1")
    assert (half[1], half[f1]) == ("0.5", f"{result.metrics_at_half['f1']:.3f}")
    assert tuned[1] == f"tuned {result.model.threshold:.2f}"
    assert tuned[f1] == f"{result.metrics['f1']:.3f}"
    assert max(map(len, columns(rows).splitlines())) <= 80


def test_the_comparisons_summary_follows_from_the_numbers():
    close = " ".join(findings({"a": sound(auc=0.801), "b": sound(auc=0.8), "c": sound(auc=0.8)}))
    assert "from 0.800 (b, c) to 0.801 (a)" in close
    assert "no clear winner" in close
    apart = " ".join(findings({"a": sound(auc=0.7), "b": sound(auc=0.8), "short": trained()}))
    assert "0.700 (a)" in apart
    assert "no clear winner" not in " ".join(findings({"a": sound(auc=0.7), "b": sound()}))
    assert "did not settle for short" in apart


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("chromium is not on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def look_at(browser, path):
    """The page's text, once it has shown itself whole, inert and narrow enough."""
    tab, events = browser.new_page(), []
    tab.on("request", lambda request: request.url.startswith("data:") or events.append(request.url))
    tab.on("console", lambda message: events.append(message.text))
    tab.goto(path.as_uri())
    assert events == [path.as_uri()]
    assert tab.title().endswith("· rarefed")
    assert tab.locator("script, [onerror], bdi *").count() == 0
    assert tab.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 6
    for width in (390, 1280):
        tab.set_viewport_size({"width": width, "height": 800})
        assert tab.evaluate("document.documentElement.scrollWidth") <= width
    tab.emulate_media(media="print")
    tab.set_viewport_size({"width": 673, "height": 1000})  # A4 within its margins
    assert tab.evaluate("document.documentElement.scrollWidth") <= 673
    return tab.inner_text("body")


@pytest.mark.parametrize("classes", [2, 3])
def test_in_a_browser_names_and_levels_stay_text(browser, tmp_path, classes):
    trained_on_odd_words(classes).save(tmp_path)
    text = look_at(browser, tmp_path / "report.html")
    for words in (ODD_COLUMN, *ODD_LEVELS, *ODD_CLASSES[-classes:]):
        assert words in text


@pytest.mark.parametrize("classes", [2, 3])
def test_in_a_browser_a_comparison_shows_every_method(browser, tmp_path, classes):
    results = dict.fromkeys(["none", ODD_LEVELS[0]], trained_on_odd_words(classes))
    write_comparison(results, tmp_path / "page.html", credit=ODD_COLUMN)
    text = look_at(browser, tmp_path / "page.html")
    assert ODD_LEVELS[0] in text
    assert ODD_COLUMN in text
