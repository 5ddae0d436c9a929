"""A grid of data splits, job settings and seeds, with its statistics and a report.

Importing this package loads nothing: a worker needs only `run`, and the statistics are an extra.
"""
