"""The steps of a job, one algorithm to a file. docs/learning.md shows how they are chained."""
