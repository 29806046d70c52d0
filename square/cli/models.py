"""Makes an MLLM, or an assistant, from the flags that name it."""

import json
from dataclasses import replace
from pathlib import Path
from typing import Any

from square.assistant import Assistant
from square.cli.groups import given
from square.ebr.stage import Method, Reranking
from square.errors import SquareError
from square.mllms import Local, Server, default_model
from square.mllms.prompts import Prompts
from square.system.progress import log


def model(
    name: str | None, previous: str | Local | Server | None = None, batch: bool = False, **options: Any
) -> str | Local | Server:
    """The MLLM that the flags name. What they leave out is taken from `previous`."""
    options = given(**options)
    if "extra" in options:
        try:
            options["extra"] = {**json.loads(options["extra"])}
        except (ValueError, TypeError):
            raise SquareError("""--extra takes a JSON object, such as '{"seed": 1}'""") from None
    thinking = options.pop("thinking", None)
    is_previous_server = isinstance(previous, Server) and name in (None, previous.model)
    if thinking is not None and (is_previous_server or batch or "base_url" in options):
        raise SquareError("--thinking is for a local model; give a server its own switch with --extra")
    if isinstance(previous, Server) and is_previous_server:
        return replace(previous, **options)
    if "base_url" in options and not name:
        raise SquareError("--base-url needs --mllm, the name of the model on that server")
    if "base_url" in options or batch:
        return Server(name or default_model(), **options)
    max_tokens = options.pop("max_tokens", None)
    if options:
        flag = next(iter(options)).replace("_", "-")
        hint = ", or use --thinking" if "think" in str(options.get("extra")) else ""
        raise SquareError(f"--{flag} is for a model on a server; add --base-url{hint}")
    local = name or previous or default_model()
    changes = given(max_tokens=max_tokens, thinking=thinking)
    if not changes:
        return local
    return replace(local if isinstance(local, Local) else Local(str(local)), **changes)


def needs_mllm(method: Method | None) -> bool:
    return Reranking(Prompts(), method or "auto").needs_mllm


def describe_model(chosen: str | Local | Server) -> str:
    if isinstance(chosen, Server):
        where = f"at {chosen.base_url}" if chosen.base_url else "through batch files"
        return f"MLLM: {chosen.model}, {where}."
    name = chosen if isinstance(chosen, str) else chosen.model
    return f"MLLM: {name.partition('@')[0]}, on this machine."


def assistant(
    mllm: str | None,
    style: str | None,
    topk: int | None,
    method: Method | None,
    passes: int | None,
    prompts: Path | None,
    cache: Path | None,
    **server: Any,
) -> Assistant | None:
    """A search uses an MLLM only when asked: `mllm` for captions, `topk` for reranking."""
    if topk is None and (method or passes is not None):
        raise SquareError("--method and --passes go with --topk")
    if mllm is None and topk is None:
        if style or prompts or given(**server):
            raise SquareError("these options are for an MLLM; name one with --mllm")
        return None
    chosen = model(mllm, **server)
    if mllm or needs_mllm(method):
        log.info(describe_model(chosen))
    options = given(style=style, method=method, passes=passes)
    return Assistant(chosen, captions=mllm is not None, topk=topk, prompts=prompts, cache=cache, **options)
