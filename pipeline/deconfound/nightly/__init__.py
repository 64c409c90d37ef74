"""A suite of jobs, run every night and gated against a baseline."""
