"""Default settings. This module imports nothing, so that `square --help` stays quick."""

ENCODER = "google/siglip2-base-patch16-224"
SMALL_MLLM = "HuggingFaceTB/SmolVLM-500M-Instruct"
# The first whose memory, in GiB, the GPU has: half-precision weights and room for a batch of grids.
GPU_MLLMS = (("Qwen/Qwen3-VL-8B-Instruct", 22), ("Qwen/Qwen3-VL-4B-Instruct", 11))
TOPK = 20
MAX_TOPK = 36
# How many results a run keeps for each query. CIRR and CIRCO ask for 50.
DEPTH = 50
