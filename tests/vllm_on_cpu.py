"""What the kernels from scripts/build_vllm_cpu.py can run, at sizes that start quickly."""

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
ENGINE_ARGS = {"enforce_eager": True, "block_size": 32, "max_num_seqs": 16, "max_num_batched_tokens": 512}
