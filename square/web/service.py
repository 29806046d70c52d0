"""What the server does for each request, apart from HTTP."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import islice
from threading import Event, Thread
from typing import Any

import numpy as np

from square.assistant import Assistant
from square.errors import SquareError, first_line
from square.folder.updating import Summary
from square.gallery.exact import Gallery, Positions
from square.index import Index
from square.item import VIDEO_EXTENSIONS
from square.query import TASKS
from square.sqaf.custom import FusionLike, fusion_for
from square.sqaf.default import Default
from square.sqaf.linear import Published
from square.system.progress import log, printable
from square.web import queries, searching
from square.web import schemas as s
from square.web.facets import facets, why_no_filters
from square.web.library import Library
from square.web.names import id_of, name_of, readable
from square.web.renames import picture_now
from square.web.results import pictures
from square.web.schemas import IndexState
from square.web.watching import Deletions, Retry, changes

MAX_FOLDERS = 1000


class _Stopped(Exception):
    """Ends an update once the server is stopping."""


class _Outdated(Exception):
    """Ends an update whose list of files no longer holds."""


class Service:
    """With `update`, the index follows the folder. `downloads` defaults to on, unless there is a token."""

    def __init__(
        self,
        index: Index,
        fusion: FusionLike = None,
        assistant: Assistant | None = None,
        *,
        update: bool = True,
        downloads: bool | None = None,
    ) -> None:
        self.index = index
        self.fusion = fusion_for(fusion, index.embedder.whole_queries)
        self.assistant = assistant
        self.captions = assistant is not None and assistant.captions
        self.downloads = downloads
        self.library = Library(index)
        self._progress: dict[str, Any] = {"state": IndexState.INDEXING, "done": 0, "total": 0, "message": ""}
        self._progress |= {"version": 0, "removed": 0, "skipped": {}}
        self._counted_ids: Sequence[str] = ()
        # How many pictures there were before an update's last batch, until that update has ended.
        self._unfinished_count: int | None = None
        self._stop = Event()
        self._thread = Thread(target=self._keep_up_to_date, args=(update,), daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Indexing ends after its batch, and the next start goes on from there."""
        self._stop.set()
        self._thread.join(10)

    def status(self) -> s.Status:
        # Read first, so that `ready` never comes with an earlier count.
        progress, images = dict(self._progress), len(self.index.gallery)
        # Nor does the full count come before `ready`, so that a client may wait for either.
        if progress["state"] is IndexState.INDEXING and self._unfinished_count is not None:
            images = self._unfinished_count
        return s.Status(
            name=readable(self.index.folder.resolve().name),
            images=images,
            columns=self.index.columns,
            why_no_filters=why_no_filters(),
            steering=not isinstance(self.fusion, Published | None),
            captions=self.captions,
            topk=self.assistant.topk if self.assistant else None,
            downloads=bool(self.downloads),
            task=self.index.options.task,
            people=self.index.options.parts.people,
            video_extensions=sorted(VIDEO_EXTENSIONS) if self.index.options.parts.videos else [],
            **progress,
        )

    def folders(self) -> list[s.Folder]:
        counts: Counter[str] = Counter()
        for folder, count in Counter(name.rpartition("/")[0] for name in self.index.ids).items():
            while folder:
                counts[folder] += count
                folder = folder.rpartition("/")[0]
        shallow = sorted(counts, key=lambda name: name.count("/"))[:MAX_FOLDERS]
        shallow.sort(key=lambda name: name.casefold().split("/"))
        return [s.Folder(id=id_of(name), name=readable(name), images=counts[name]) for name in shallow]

    def facets(self) -> list[s.Facet]:
        return facets(self.library.collection().selection)

    def describe(self, ids: Sequence[str]) -> s.Described:
        return s.Described(pictures=[picture_now(self.library, picture_id) for picture_id in ids])

    def browse(self, under: str, where: str, offset: int, top: int, group_by: str = "") -> s.Pictures:
        collection = self.library.collection()
        gallery, where = collection.gallery, where.strip()
        scope, order = collection.filtered(name_of(under), where, group_by), _by_name(gallery)
        if scope.mask is not None:
            order = order[scope.mask[order]]
        if scope.groups is not None:
            _, first_of_each = np.unique(scope.groups[order], return_index=True)
            order = order[np.sort(first_of_each)]
        page = pictures(collection, gallery.names(order[offset : offset + top]), where)
        notes = collection.filter_notes(name_of(under), where)
        return s.Pictures(results=page, more=offset + top < len(order), total=len(order), notes=notes)

    def search(self, wanted: queries.Search) -> s.Results:
        if self._awaits_first_pictures:
            return s.Results(results=[], more=False, images=searching.references_of(wanted))
        return searching.search(self.library, self.fusion, wanted)

    def search_many(self, batch: queries.Batch) -> s.Answers:
        return searching.search_many(self.library, self.fusion, batch)

    def caption(self, wanted: queries.Search) -> s.Captioned:
        if not (self.assistant and self.captions):
            raise SquareError("this server writes no captions; start it with --mllm")
        return searching.caption(self.library, self.assistant, wanted)

    def rerank(self, wanted: queries.Search) -> s.Reranked:
        if not (self.assistant and self.assistant.topk):
            raise SquareError("this server does not rerank; start it with --topk")
        if self._awaits_first_pictures:
            return s.Reranked(results=[], more=False, images=searching.references_of(wanted))
        return searching.rerank(self.library, self.fusion, self.assistant, wanted)

    @property
    def _awaits_first_pictures(self) -> bool:
        return self._progress["state"] is IndexState.INDEXING and not len(self.index.gallery)

    def _keep_up_to_date(self, update: bool) -> None:
        retry, last_failure = Retry(), None
        for files in changes(self.index, self._stop, retry) if update else [None]:
            try:
                self._refresh(files)
                retry.cancel()
                last_failure = None
            except _Stopped:
                return
            except Exception as error:  # Whatever it is, the page must not wait for ever.
                if first_line(error) != last_failure:
                    log.warning(f"Indexing stopped: {first_line(error)}", exc_info=True)
                last_failure = first_line(error)
                self._progress.update(state=IndexState.FAILED, message=printable(last_failure))
                retry.schedule()
            self._progress["version"] += 1

    def _refresh(self, files: Sequence[str] | None) -> None:
        """`files` is the folder's latest listing, or None if the index is to stay as it is."""
        if not self._progress["version"]:
            self.index.embedder.without_text_cache().warm(Default.vocabulary())
        if files is not None:
            summary = self._update(Deletions(self.index, files))
            log.info(summary.in_passing())
            skipped = {printable(name): printable(why) for name, why in islice(summary.skipped.items(), 100)}
            self._progress.update(message=printable(summary), skipped=skipped)
        # The fusion's first search works out what all later ones share.
        with suppress(SquareError):
            self.search(queries.Search(reference=self._any_reference(), text="a photo"))
        self._progress.update(state=IndexState.READY)

    def _any_reference(self) -> list[str]:
        """An item that is searched, and so needs no detector and no new vector."""
        layers = self.library.collection().layers
        ids = layers.for_task(TASKS[self.index.options.task].person).gallery.ids
        return [id_of(ids[0])] if len(ids) else []

    def _update(self, deletions: Deletions) -> Summary:
        """When files are deleted on the way, it lists the folder again, and goes on from its last batch."""

        def on_progress(done: int, total: int) -> None:
            if self._stop.is_set():
                raise _Stopped
            self._count_removed()
            if done < total:
                self._unfinished_count = len(self._counted_ids)
            self._progress.update(state=IndexState.INDEXING, done=done, total=total)
            if done and deletions.noticed():
                raise _Outdated

        self._count_removed()
        while True:
            with suppress(_Outdated):
                summary = self.index.update(on_progress, remember=False)
                self._count_removed()
                return summary

    def _count_removed(self) -> None:
        ids = self.index.ids
        if ids is not self._counted_ids:
            self._progress["removed"] += len(set(self._counted_ids).difference(ids))
        self._counted_ids = ids


@lru_cache(1)
def _by_name(gallery: Gallery) -> Positions:
    names = [name.casefold() for name in gallery.ids]
    return np.array(sorted(range(len(names)), key=names.__getitem__), np.intp)
