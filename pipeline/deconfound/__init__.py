"""Robustness evaluation and Causal Prompting for language models, on Ray."""
