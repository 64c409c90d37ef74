"""Encoder alignment on Ray Train."""
