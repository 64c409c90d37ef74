"""Adversarial variants of examples."""
