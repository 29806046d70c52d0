"""How a query is put to an MLLM, in captioning and reranking alike."""

from PIL.Image import Image

from square.mllms.prompts import Prompts, quoted
from square.pictures.images import thumbnail
from square.query import Query

REFERENCE_SIDE = 512


def task_prompt(query: Query) -> str:
    """The name of the prompt that explains what kind of search this is."""
    if not query.references:
        return "tasks/person_text" if query.traits.person else "tasks/text_only"
    return f"tasks/{query.task}" if query.text.strip() else "tasks/image_only"


def query_fields(query: Query, prompts: Prompts) -> dict[str, str | list[Image]]:
    return {
        "references": [thumbnail(item.path, item.view, REFERENCE_SIDE) for item in query.references],
        "task": prompts.text(task_prompt(query)),
        "text": quoted(query.text) + "".join(f", and not {quoted(thing)}" for thing in query.avoid),
    }
