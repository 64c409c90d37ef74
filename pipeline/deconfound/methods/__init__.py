"""Prompting methods: one async function each."""
