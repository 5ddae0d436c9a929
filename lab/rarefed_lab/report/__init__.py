"""Self-contained HTML pages about one result or several. They run no script and fetch nothing."""

from rarefed_lab.report.comparison import comparison_rows, write_comparison
from rarefed_lab.report.single import render_report

__all__ = ["comparison_rows", "render_report", "write_comparison"]
