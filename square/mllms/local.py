"""MLLMs that run in this process, through transformers."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from square.errors import SquareError, first_line
from square.mllms.base import MLLM, Answer, Request, Severity
from square.system.devices import best_device
from square.system.files import fingerprint
from square.system.hub import Checkpoint, locate

if TYPE_CHECKING:
    from square.mllms.local_runner import Runner

# The start of a config's model_type, and the module and class that run it. The first match is used.
FAMILIES = {
    "idefics3": ("smolvlm", "SmolVLM"),
    "smolvlm": ("smolvlm", "SmolVLM"),
    "qwen2": ("qwen", "Qwen"),
    "qwen3": ("qwen", "Qwen"),
    "": ("general", "General"),
}
# Model types that transformers is known to chat with. Asking it about them would import torch.
KNOWN_TYPES = ("idefics3", "smolvlm", "qwen2_vl", "qwen2_5_vl", "qwen3_vl", "qwen3_vl_moe", "qwen3_5")
# The activations of these overflow float16.
WIDE_RANGE_TYPES = ("gemma3", "shieldgemma2", "t5gemma2")
# Raise it when the same request would get another answer: it retires cached answers and image tokens.
RECIPE = 1
SMALL_PARAMETERS = 2e9


def load_local(name: str, cache: Path) -> "LocalMLLM":
    """`name` is a hub id or a local folder. The weights load on first use."""
    if "/" not in name and not Path(name).exists():
        raise SquareError(f"unknown model {name}: give a hub id such as OWNER/NAME, a folder, or --base-url")
    checkpoint = locate(name, cache)
    kind = checkpoint.config.get("model_type")
    if kind not in KNOWN_TYPES and not _is_chat_model(kind):
        raise SquareError(
            f"cannot run {name} (model type {kind}) as a local MLLM: choose a vision model that transformers "
            "can chat with, or serve it and pass --base-url"
        )
    return LocalMLLM(checkpoint, cache)


def _is_chat_model(kind: object) -> bool:
    from transformers.models.auto.modeling_auto import MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES

    return kind in MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES


class LocalMLLM(MLLM):
    local = True

    def __init__(self, checkpoint: Checkpoint, cache: Path) -> None:
        self._checkpoint, self._cache = checkpoint, cache
        kind = checkpoint.config["model_type"]
        self._family = next(family for start, family in FAMILIES.items() if kind.startswith(start))
        self.resizes = self._family == ("smolvlm", "SmolVLM")
        self.small = _language_parameters(checkpoint.config) < SMALL_PARAMETERS
        # On a CPU, batches are small so that progress shows and an interruption loses little.
        self.batch_size = 12 if best_device() == "cpu" else 64

    @cached_property
    def identity(self) -> Mapping[str, Any]:
        return {
            "model": self._checkpoint.name,
            "revision": self._checkpoint.revision,
            "dtype": _dtype(self._checkpoint.config),
            "recipe": RECIPE,
        }

    def generate(self, requests: Sequence[Request]) -> list[Answer]:
        return self._answer(requests, self.runner.generate)

    def score(self, requests: Sequence[Request]) -> list[Answer]:
        return self._answer(requests, self.runner.score)

    @cached_property
    def runner(self) -> "Runner":
        module, name = self._family
        family = getattr(import_module(f"square.mllms.{module}"), name)
        folder = self._cache / "image-tokens" / fingerprint(self.identity)
        return family(self._checkpoint, self.identity["dtype"], folder)

    def _answer(self, requests: Sequence[Request], run: Callable[[list[Any]], list[Answer]]) -> list[Answer]:
        import torch

        answers: dict[int, Answer] = {}
        runner, prepared = self.runner, {}
        with torch.inference_mode():
            # A request that fails here fails again below, alone.
            with suppress(*_FAILURES):
                runner.precompute(requests)
            for index, request in enumerate(requests):
                try:
                    prepared[index] = runner.prepare(request)
                except _FAILURES as error:
                    # A request that is too long says nothing about the next one.
                    severity = Severity.QUERY if isinstance(error, ValueError) else Severity.STREAK
                    answers[index] = Answer(error=first_line(error), severity=severity)
            for batch in runner.batches(prepared):
                prompts = [prepared[index] for index in batch]
                answers.update(zip(batch, _run_or_split(run, prompts), strict=True))
        return [answers[index] for index in range(len(requests))]


# torch reports a lack of memory as a RuntimeError. A full disk is an OSError, and ends the run.
_FAILURES = (RuntimeError, MemoryError, ValueError)


def _run_or_split(run: Callable[[list[Any]], list[Answer]], batch: list[Any]) -> list[Answer]:
    """Splits a batch that fails, until it fits in memory or the request at fault is alone."""
    try:
        return run(batch)
    except _FAILURES as error:
        if len(batch) == 1:
            return [Answer(error=first_line(error))]
    # Outside the handler, whose traceback keeps the failed batch's tensors alive.
    half = len(batch) // 2
    return _run_or_split(run, batch[:half]) + _run_or_split(run, batch[half:])


def _language_parameters(config: dict[str, Any]) -> int:
    """A rough count of the parameters in the language model's layers."""
    text = config.get("text_config") or config
    # A config may leave out values that equal its class's defaults, which are those of large models.
    width, inner = text.get("hidden_size") or 4096, text.get("intermediate_size") or 11008
    widest = inner if isinstance(inner, int) else max(inner)
    experts = (text.get("num_experts") or 0) * (text.get("moe_intermediate_size") or 0)
    per_layer = 3 * width * max(widest, experts) + 3 * width * width
    return (text.get("num_hidden_layers") or 32) * per_layer


def _dtype(config: dict[str, Any]) -> str:
    if best_device() == "cpu":
        return "float32"
    import torch

    # These models were trained in bfloat16, but older cards only emulate it, which is slow.
    if not best_device().startswith("cuda") or torch.cuda.is_bf16_supported(including_emulation=False):
        return "bfloat16"
    # Another model type may be built on such a language model.
    types = [str(part.get("model_type")) for part in (config, config.get("text_config") or {})]
    if not any(kind.startswith(WIDE_RANGE_TYPES) for kind in types):
        return "float16"
    return "bfloat16" if torch.cuda.is_bf16_supported() else "float32"
