"""Users' files and published benchmarks, read as examples."""
