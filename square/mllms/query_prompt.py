"""How a query is put to an MLLM, in captioning and reranking alike."""

from typing import Any

from PIL.Image import Image

from square.item import Item
from square.mllms.prompts import Prompts, quoted
from square.pictures.images import thumbnail
from square.query import Query

REFERENCE_SIDE = 512


def task_prompt(query: Query) -> str:
    """The name of the prompt that explains what kind of search this is."""
    if not query.references:
        return "tasks/person_text" if query.traits.person else "tasks/text_only"
    return f"tasks/{query.task}" if query.text.strip() or query.borrowed else "tasks/image_only"


def query_prompts(query: Query) -> list[str]:
    """The names of all the prompts that `query_fields` reads."""
    return [task_prompt(query), "borrow"] if query.borrowed else [task_prompt(query)]


def query_fields(query: Query, prompts: Prompts) -> dict[str, Any]:
    """The values of `${references}`, `${task}` and `${text}`."""
    words = quoted(query.text) + "".join(f", and not {quoted(thing)}" for thing in query.avoid)
    # Borrowed pictures follow the words, so a user's own prompt shows them without a field of their own.
    text: list[str | Image] = [words]
    for respect, item in sorted(query.borrowed.items()):
        text += ["\n\n", *prompts.render("borrow", respect=respect, image=[picture(item)])]
    return {
        "references": [picture(item) for item in query.references],
        "task": prompts.text(task_prompt(query)),
        "text": text if query.borrowed else words,
    }


def picture(item: Item) -> Image:
    """An item at the size at which an MLLM is shown it."""
    return thumbnail(item.path, item.view, REFERENCE_SIDE)
