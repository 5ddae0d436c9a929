"""Writes dashboards/rarefed.json. From the repository's root: python -m deploy.grafana.dashboard"""

import json
from pathlib import Path

from grafana_foundation_sdk.builders import common
from grafana_foundation_sdk.builders.dashboard import Dashboard, Row
from grafana_foundation_sdk.cog.builder import Builder
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import dashboard as model
from grafana_foundation_sdk.models.common import ScaleDistribution, StackingMode

from deploy.grafana.panels import Column, bars, curves, grid, in_words, number, query, word

FILE = Path(__file__).parent / "dashboards" / "rarefed.json"
Panels = list[Builder[model.Panel]]

_FLCR = "rarefed_job_flcr or 0 * rarefed_job_round"  # no FLCR is 0, so 0 can stand for none
_NOT_CALM = {0: "not calm"}


def latest(expr: str) -> str:
    """`expr` for the running job, or else for the last job that has it."""
    newest = f"topk(1, rarefed_job_progress_timestamp_seconds and on (job_id) ({expr}))"
    return f"({expr}) and on (job_id) {newest}"


def running() -> Panels:
    firing = 'max by (alertname) (ALERTS{alertname=~"Rarefed.+", alertstate="firing"})'
    return [
        word(
            "Job", "The running job, or the last one.", latest("rarefed_job_round"), "job_name"
        ).span(6),
        word(
            "State",
            "A job is waiting while too few hospitals can take part.",
            latest("rarefed_job_state == 1"),
            "state",
        ).span(6),
        number("Round", "The round under way, or the last one.", latest("rarefed_job_round")).span(
            6
        ),
        word(
            "Phase",
            "Each secure sum goes through keys, shares, upload, release and open.",
            latest("rarefed_job_phase == 1"),
            "phase",
        ).span(6),
        number(
            "Hospitals up", "With an open stream to the coordinator.", "rarefed_sites_connected"
        ),
        number("Enrolled", "Hospitals of the consortium.", "rarefed_sites_enrolled"),
        number("Selected", "Invited to the latest sum.", latest("rarefed_job_sites_selected")),
        number(
            "Dropped",
            "Invited to the last committed sum, but not in it.",
            latest("rarefed_job_sites_dropped"),
            warn_from=1,
        ),
        word(
            "Alerts",
            "The alert rules that are firing. Prometheus has the details.",
            f'{firing} or on () label_replace(vector(0), "alertname", "none", "", "")',
            "alertname",
            warn_from=1,
        ).span(12),
    ]


def learning() -> Panels:
    def by_job(title: str, measure: str, description: str) -> Builder[model.Panel]:
        description += " A finished job's line stays at its last value."
        return curves(title, description, f"rarefed_job_{measure}", "{{job_name}}", "none").span(6)

    dashed = model.DynamicConfigValue("custom.lineStyle", {"fill": "dash", "dash": [10, 10]})
    return [
        curves("Loss", "The global model's loss.", "rarefed_job_loss", "{{job_name}}", "none").span(
            12
        ),
        curves(
            "ΔL against its tolerance",
            "The change in loss since the round before. Under the dashed line, a round is calm.",
            "rarefed_job_loss_change",
            "{{job_name}}",
            "sci",
        )
        .with_target(
            query(f"max({latest('rarefed_job_loss_tolerance')})", "tolerance", "B").range()
        )
        .override_by_name("tolerance", [dashed])
        .scale_distribution(common.ScaleDistributionConfig().type(ScaleDistribution.LOG).log(10))
        .span(12),
        by_job("F1", "f1", "The harmonic mean of recall and precision."),
        by_job("Recall", "recall", "Of the patients with the outcome, the share that is flagged."),
        by_job("Precision", "precision", "Of the flagged patients, the share with the outcome."),
        by_job("AUC", "auc", "Area under the ROC curve, over all hospitals' held-out patients."),
    ]


def winning() -> Panels:
    return [
        bars(
            "FLCR: rounds to converge",
            "The round from which the change in loss stayed under its tolerance. Lower is better.",
            _FLCR,
        )
        .decimals(0)
        .mappings(in_words(_NOT_CALM)),
        bars(
            "CEI: F1 gained per megabyte",
            "Gain in F1 over the untrained model, per megabyte both ways. Higher is better.",
            "rarefed_job_cei",
        ),
        number(
            "MID",
            "How imbalanced the pooled labels are: 0 is balanced, and 1 is a single class.",
            latest("rarefed_job_mid"),
        )
        .decimals(3)
        .height(7),
        number(
            "WCS",
            "How alike the hospitals' labels are: 1 if all have the same mix of classes.",
            latest("rarefed_job_wcs"),
        )
        .decimals(3)
        .height(7),
        grid(
            "Jobs",
            "The latest values. Resampling shifts F1 by moving the threshold, so compare AUC too.",
            {"job_name": "Job", "job_id": "Id"},
            [
                Column("Round", "rarefed_job_round"),
                Column("FLCR", _FLCR, words=_NOT_CALM),
                Column("CEI", "rarefed_job_cei", decimals=4),
                Column("F1", "rarefed_job_f1", decimals=3),
                Column("Recall", "rarefed_job_recall", decimals=3),
                Column("Precision", "rarefed_job_precision", decimals=3),
                Column("AUC", "rarefed_job_auc", decimals=3),
                Column(
                    "Traffic", "sum without (direction) (rarefed_job_bytes_total)", "decbytes", 1
                ),
            ],
        ).height(7),
    ]


def cost() -> Panels:
    def own_score(measure: str) -> str:
        return latest(f'rarefed_job_site_score{{measure="{measure}"}}')

    return [
        curves(
            "Time per phase",
            "Of the last committed sum. Training and encryption count as upload.",
            f"max by (phase) ({latest('rarefed_job_phase_seconds')})",
            "{{phase}}",
            "s",
        )
        .stacking(common.StackingConfig().mode(StackingMode.NORMAL).group("A"))
        .fill_opacity(40)
        .min(0),
        curves(
            "Time per round",
            "All sums of the last round, without pauses and waits for hospitals.",
            "rarefed_job_round_seconds",
            "{{job_name}}",
            "s",
        ).min(0),
        curves(
            "Bytes",
            "Each job's traffic so far, protocol included. Up is towards the coordinator.",
            "rarefed_job_bytes_total",
            "{{job_name}} {{direction}}",
            "decbytes",
        ).min(0),
        grid(
            "Hospitals",
            "Slowest first: the time from the last invitation to the whole upload. Counts start "
            "with the coordinator's process. Only hospitals that share their scores have any.",
            {"site": "Hospital"},
            [
                Column(
                    "State",
                    "rarefed_site_connected * (1 + rarefed_site_declining)",
                    words={0: "DOWN", 1: "up", 2: "sits out"},
                ),
                Column("Time to upload", "rarefed_site_upload_seconds", "s", 2),
                Column("Dropouts", "rarefed_site_dropouts_total"),
                Column("Sent", 'rarefed_site_bytes_total{direction="up"}', "decbytes", 1),
                Column("Received", 'rarefed_site_bytes_total{direction="down"}', "decbytes", 1),
                Column("Own F1", own_score("f1"), decimals=3),
                Column("Own AUC", own_score("auc"), decimals=3),
                Column(
                    "Certificate ends in",
                    'label_replace(rarefed_certificate_expiry_timestamp_seconds{holder!="coordinator"}'
                    ' - time(), "site", "$1", "holder", "(.+)")',
                    "s",
                    1,
                ),
            ],
        )
        .sort_by([common.TableSortByFieldState().display_name("Time to upload").desc(True)])
        .height(13),
    ]


def render() -> str:
    board = Dashboard("rarefed").uid("rarefed").time("now-15m", "now").refresh("5s").readonly()
    board.tooltip(model.DashboardCursorSync.CROSSHAIR)
    for question, panels in {
        "Is it running?": running(),
        "Is it learning?": learning(),
        "Which method wins?": winning(),
        "What does it cost, and who is slow?": cost(),
    }.items():
        board.with_row(Row(question))
        for panel in panels:
            board.with_panel(panel)
    built = board.build()
    for index, placed in enumerate(built.panels or [], start=1):
        placed.id_val = index
    return json.dumps(built, cls=JSONEncoder, indent=1, sort_keys=True, ensure_ascii=False) + "\n"


if __name__ == "__main__":
    FILE.write_text(render(), encoding="utf-8")
