"""The seven studies of Han et al. 2025, as recipes on the package: `python -m studies --help`."""
