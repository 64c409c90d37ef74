"""Clustering, retrieval and voting: arrays in, arrays out."""
