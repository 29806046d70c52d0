"""Default settings. This module imports nothing, so that `square --help` stays quick."""

ENCODER = "google/siglip2-base-patch16-224"
SMALL_MLLM = "HuggingFaceTB/SmolVLM-500M-Instruct"
# The first whose memory, in GiB, the GPU has: half-precision weights and room for a batch of grids.
GPU_MLLMS = (("Qwen/Qwen3-VL-8B-Instruct", 22), ("Qwen/Qwen3-VL-4B-Instruct", 11))
DETECTOR = "facebook/detr-resnet-50"
# A video gives at most one frame in so many seconds.
EVERY = 1.0
TOPK = 20
# Up to this many candidates make one grid.
ONE_GRID = 36
MAX_TOPK = 200
# How many results a run keeps for each query: as many as a later rerank may ask for.
DEPTH = MAX_TOPK
