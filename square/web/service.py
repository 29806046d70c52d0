"""What the server does for each request, apart from HTTP."""

import json
from collections import Counter
from contextlib import suppress
from functools import lru_cache, partial
from pathlib import Path
from threading import Event, Thread
from typing import Any

import numpy as np

from square.assistant import Assistant
from square.data import Caption
from square.errors import SquareError, first_line
from square.folder.hits import Hits
from square.gallery.exact import Gallery, Positions
from square.index import Index, make_query
from square.sqaf.custom import FusionLike, fusion_for
from square.sqaf.default import Default
from square.sqaf.linear import Sqaf, Sum
from square.system.files import encodable
from square.system.progress import log, shown
from square.web import schemas as s
from square.web.library import Library
from square.web.names import id_of, name_of, readable

MAX_FOLDERS = 1000


class _Stopped(Exception):
    pass


class Service:
    """With `update`, indexing runs beside the searches."""

    def __init__(
        self,
        index: Index,
        fusion: FusionLike = None,
        assistant: Assistant | None = None,
        *,
        update: bool = True,
    ) -> None:
        self.index = index
        self.fusion = fusion_for(fusion, index.embedder.whole_queries)
        self.assistant = assistant
        self.captions = assistant is not None and assistant.captions
        self.library = Library(index)
        self._progress: dict[str, Any] = {"state": "indexing", "done": 0, "total": 0, "message": ""}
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

    def browse(self, under: str, where: str, offset: int, top: int) -> s.Pictures:
        collection = self.index.collection(name_of(under), where)
        gallery, catalogue = collection.gallery, self.index.catalogue(collection.gallery)
        allowed = np.ones(len(gallery), bool) if collection.mask is None else collection.mask
        order = _by_name(gallery)
        positions, total = order[allowed[order]][offset:][:top], int(allowed.sum())
        records = catalogue.records(positions) if catalogue else [{} for _ in positions]
        page = [
            s.Picture(**self.library.describe(gallery.ids[position], gallery), columns=record)
            for position, record in zip(positions, records, strict=True)
        ]
        return s.Pictures(results=page, more=offset + top < total, total=total)

    def search(self, wanted: s.Search) -> s.Results:
        return s.Results(**self._page(wanted, self._search(wanted)))

    def caption(self, wanted: s.Search) -> s.Captioned:
        if not (self.assistant and self.captions):
            raise SquareError("this server writes no captions; start it with --mllm")
        self.index.check(wanted.where, wanted.group_by)
        notes: list[str] = []
        written = self.assistant.caption(
            make_query(self._files(wanted), wanted.text, wanted.avoid, wanted.keep), partial(_note, notes)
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
        return s.Reranked(
            **self._page(wanted, hits),
            method=self.assistant.reranker.name if hits and len(hits) > 1 and not notes else "none",
            grid=f"/api/grid/{self.library.keep_grid(grids[-self.assistant.reranker.passes])}"
            if grids
            else None,
            notes=list(map(shown, notes)),
        )

    def _files(self, wanted: s.Search) -> list[Path]:
        return [self.library.find(picture_id)[0] for picture_id in wanted.images]

    def _search(self, wanted: s.Search, assistant: Assistant | None = None) -> Hits | None:
        if self._progress["state"] == "indexing" and not len(self.index.gallery):
            return None
        return self.index.search(
            self._files(wanted),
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
        )

    def _page(self, wanted: s.Search, hits: Hits | None) -> dict[str, Any]:
        if not hits:
            return {"results": [], "more": False, "images": wanted.images}
        gallery, end = self.index.gallery, wanted.offset + wanted.top
        ranks = {name: rank for rank, name in enumerate(hits.outcome.first.ranking, 1)}
        results = [
            s.Result(
                **self.library.describe(hit.id, gallery),
                columns=hit.columns,
                score=hit.score,
                first_rank=ranks[hit.id],
                fits=hit.fits,
            )
            for hit in hits[wanted.offset : end]
        ]
        return {"results": results, "more": len(hits) > end and end <= s.MAX_OFFSET, "images": wanted.images}

    def _prepare(self, update: bool) -> None:
        def on_progress(done: int, total: int) -> None:
            if self._stop.is_set():
                raise _Stopped
            self._progress.update(done=done, total=total)

        try:
            self.index.embedder.forgetful.warm(Default.vocabulary())
            if update:
                summary = self.index.update(on_progress, remember=False)
                log.info(f"{summary}" + (" `square index` names the skipped." if summary.skipped else ""))
                self._progress.update(message=shown(summary))
            # The fusion's first search works out what all later ones share.
            with suppress(SquareError):
                self.search(s.Search(images=list(map(id_of, self.index.ids[:1])), text="a photo"))
            self._progress.update(state="ready")
        except _Stopped:
            pass
        except Exception as error:  # Whatever it is, the page must not wait for ever.
            log.warning(f"Indexing stopped: {first_line(error)}")
            self._progress.update(state="failed", message=shown(first_line(error)))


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
    notes.append(shown(message))
