"""Where people are searched one by one, a reference must be one person too."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from square.pipeline.collection import Collection
from square.pipeline.driver import for_each
from square.pipeline.outcome import Outcome


@dataclass(frozen=True)
class FocusStage:
    collection: Collection

    def __call__(self, batch: list[Outcome]) -> Iterator[Outcome]:
        return for_each(self._focus, batch)

    def _focus(self, outcome: Outcome) -> Outcome:
        people, query = self.collection.people, outcome.query
        if people is None or not query.traits.person:
            return outcome
        if not self.collection.layer(query).of_people:
            return outcome.with_note("No person is in the index, so whole pictures are searched.")
        # Persons are padded to a square, as the indexed ones are.
        query = query.with_pictures(lambda item: item.with_view(pad=True))
        return replace(outcome, query=replace(query, references=tuple(map(people.subject, query.references))))
