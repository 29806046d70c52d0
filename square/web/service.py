"""What the server does for each request, apart from HTTP."""

import json
from collections import Counter
from contextlib import suppress
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from threading import Event, Thread
from typing import Any

import numpy as np

from square.assistant import Assistant
from square.errors import SquareError, first_line
from square.folder.hits import Hits
from square.folder.requests import Request
from square.gallery.exact import Gallery, Positions
from square.index import Index
from square.query import Caption
from square.sqaf.custom import FusionLike, fusion_for
from square.sqaf.default import Default
from square.sqaf.linear import Sqaf, Sum
from square.system.files import encodable
from square.system.progress import log, printable
from square.web import schemas as s
from square.web.batch import names, search_many
from square.web.library import UPLOAD, Library
from square.web.names import id_of, name_of, readable
from square.web.results import as_product, results
from square.web.watching import changes

MAX_FOLDERS = 1000


class _Stopped(Exception):
    pass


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
        self._progress: dict[str, Any] = {"state": "indexing", "done": 0, "total": 0, "message": ""}
        self._progress |= {"version": 0, "removed": 0, "skipped": {}}
        self._stop = Event()
        self._thread = Thread(target=self._prepare, args=(update,), daemon=True)

    def start(self) -> None:
        self._thread.start()

    def stop(self) -> None:
        """Indexing ends after its batch, and the next start goes on from there."""
        self._stop.set()
        self._thread.join(10)

    def status(self) -> s.Status:
        # Read first, so that `ready` never comes with an earlier count.
        progress = dict(self._progress)
        return s.Status(
            name=readable(self.index.folder.resolve().name),
            images=len(self.index.gallery),
            columns=self.index.columns,
            steering=not isinstance(self.fusion, Sum | Sqaf | None),
            captions=self.captions,
            topk=self.assistant.topk if self.assistant else None,
            downloads=bool(self.downloads),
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

    def browse(self, under: str, where: str, offset: int, top: int, group_by: str = "") -> s.Pictures:
        collection = self.index.collection(name_of(under), where, group_by)
        gallery = collection.gallery
        allowed = np.ones(len(gallery), bool) if collection.mask is None else collection.mask
        order = _by_name(gallery)[allowed[_by_name(gallery)]]
        if collection.groups is not None:
            order = order[np.sort(np.unique(collection.groups[order], return_index=True)[1])]
        positions, total = order[offset:][:top], len(order)
        fields = as_product(self.library, collection.filtered)
        page = [
            s.Picture(
                **self.library.describe(gallery.ids[position], gallery),
                **fields(record),
                photo=collection.photo(position),
            )
            for position, record in zip(positions, collection.records(positions), strict=True)
        ]
        return s.Pictures(results=page, more=offset + top < total, total=total)

    def search(self, wanted: s.Search) -> s.Results:
        return s.Results(**self._page(wanted, self._search(wanted)))

    def search_many(self, batch: s.Batch) -> s.Answers:
        return search_many(self.library, self.fusion, batch)

    def caption(self, wanted: s.Search) -> s.Captioned:
        if not (self.assistant and self.captions):
            raise SquareError("this server writes no captions; start it with --mllm")
        self.index.check(wanted.where, wanted.group_by)
        notes: list[str] = []
        request = Request(
            self._files(wanted.images),
            wanted.text,
            wanted.avoid,
            wanted.keep,
            wanted.box,
            product=wanted.product,
        )
        written = self.assistant.caption(
            self.index.query(request),
            partial(_note, notes),
        )
        if written is None:
            return s.Captioned(caption=None, notes=notes)
        # What is given out must be fit to be sent back.
        extra = json.loads(encodable(json.dumps(dict(written.extra), ensure_ascii=False)))
        caption = s.Written(
            caption=encodable(written.caption)[: s.MAX_TEXT],
            reference_caption=encodable(written.reference_caption)[: s.MAX_TEXT],
            extra=extra if s.small_enough(extra) else {},
        )
        return s.Captioned(caption=caption, notes=notes)

    def rerank(self, wanted: s.Search) -> s.Reranked:
        if not (self.assistant and self.assistant.topk):
            raise SquareError("this server does not rerank; start it with --topk")
        hits = self._search(wanted, self.assistant)
        grids, notes = (hits.outcome.grids, hits.outcome.notes) if hits else ([], [])
        if hits and self.assistant.reranker.name == "none":
            notes = [*notes, "The model did not solve the test grids, so the first pass is kept."]
        return s.Reranked(
            **self._page(wanted, hits),
            method=self.assistant.reranker.name if hits and len(hits) > 1 and not notes else "none",
            grid=f"/api/grid/{self.library.keep_grid(grids[-self.assistant.reranker.passes])}"
            if grids and not notes
            else None,
            notes=list(map(printable, notes)),
            judged=hits is not None and hits.outcome.judged,
        )

    def _files(self, ids: list[str]) -> list[Path]:
        return [self.library.find(picture_id)[0] for picture_id in ids]

    def _marked(self, ids: list[str]) -> list[Path]:
        """A marked result may have been deleted since."""
        return self._files(
            [one for one in ids if name_of(one) in self.index.gallery.positions or one.startswith(UPLOAD)]
        )

    def _search(self, wanted: s.Search, assistant: Assistant | None = None) -> Hits | None:
        if self._progress["state"] == "indexing" and not len(self.index.gallery):
            return None
        return self.index.search(
            self._files(wanted.images),
            wanted.text,
            # One more than is shown tells whether there are more.
            top=wanted.offset + wanted.top + 1,
            avoid=wanted.avoid,
            keep=wanted.keep,
            fusion=self.fusion,
            assistant=assistant,
            # The page asks for the caption apart, so that it can show the first pass meanwhile.
            caption=_written(wanted) or False,
            under=name_of(wanted.under),
            where=wanted.where,
            group_by=wanted.group_by,
            remember=False,
            box=wanted.box,  # type: ignore[arg-type]
            like=self._marked(wanted.like),
            unlike=self._marked(wanted.unlike),
            distinct=wanted.distinct,
            strict=wanted.strict,
            product=wanted.product,
            exclude=names(self.library, wanted.exclude),
        )

    def _page(self, wanted: s.Search, hits: Hits | None) -> dict[str, Any]:
        if hits is None:
            return {"results": [], "more": False, "images": wanted.images}
        end = wanted.offset + wanted.top
        more = len(hits) > end and end <= s.MAX_OFFSET
        return {
            "results": results(self.library, hits, slice(wanted.offset, end)),
            "more": more,
            "images": wanted.images,
            "nothing_fits": hits.outcome.nothing_fits,
        }

    def _prepare(self, update: bool) -> None:
        for _ in changes(self.index, self._stop) if update else [None]:
            try:
                self._refresh(update)
            except _Stopped:
                return
            except Exception as error:  # Whatever it is, the page must not wait for ever.
                log.warning(f"Indexing stopped: {first_line(error)}")
                self._progress.update(state="failed", message=printable(first_line(error)))
            self._progress["version"] += 1

    def _refresh(self, update: bool) -> None:
        def on_progress(done: int, total: int) -> None:
            if self._stop.is_set():
                raise _Stopped
            self._progress.update(state="indexing", done=done, total=total)

        if not self._progress["version"]:
            self.index.embedder.without_text_cache().warm(Default.vocabulary())
        if update:
            summary = self.index.update(on_progress, remember=False)
            log.info(f"{summary}" + (" `square index` names the skipped." if summary.skipped else ""))
            skipped = {printable(name): printable(why) for name, why in islice(summary.skipped.items(), 100)}
            removed = self._progress["removed"] + summary.removed
            self._progress.update(message=printable(summary), skipped=skipped, removed=removed)
        # The fusion's first search works out what all later ones share.
        with suppress(SquareError):
            self.search(s.Search(images=list(map(id_of, self.index.ids[:1])), text="a photo"))
        self._progress.update(state="ready")


@lru_cache(1)
def _by_name(gallery: Gallery) -> Positions:
    return np.array(
        sorted(range(len(gallery)), key=lambda position: gallery.ids[position].casefold()), np.intp
    )


def _written(wanted: s.Search) -> Caption | None:
    given = wanted.caption
    return (
        Caption(given.caption, given.reference_caption, given.extra)
        if given and given.caption.strip()
        else None
    )


def _note(notes: list[str], message: str) -> None:
    log.warning(message)
    notes.append(printable(message))
