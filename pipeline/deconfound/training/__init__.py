"""Encoder alignment and LoRA tuning on Ray Train."""
