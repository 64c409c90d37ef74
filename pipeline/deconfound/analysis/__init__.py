"""Figures from stored predictions."""
