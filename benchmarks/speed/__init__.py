"""What sampling costs here, beside lm-eval and vLLM."""
