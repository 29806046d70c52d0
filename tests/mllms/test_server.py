import json
import sqlite3
import threading
from pathlib import Path

import diskcache
import pytest
from fakes import colour_answer, completion, counting_answer, parts_of

from square.errors import SquareError
from square.mllms import batch
from square.mllms.answers import AnswerCache

pytestmark = pytest.mark.usefixtures("shapes", "encoder")
RUN = Path("runs/shapes-001")


def lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


@pytest.fixture
def caption(cli, server):
    return lambda *words, **options: cli(
        "caption", "--dataset", "shapes", "--mllm", "big", "--base-url", server.url, *words, **options
    )


@pytest.fixture
def many(shapes):
    queries = [{"id": n, "text": f"red {n}"} for n in range(40)]
    (shapes / "queries.jsonl").write_text("\n".join(map(json.dumps, queries)))


def test_settings_reach_the_server_and_the_key_is_never_written(cli, caption, server, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    result = caption("--max-tokens", 99, "--detail", "low", "--extra", '{"seed": 1, "temperature": null}')
    assert "44 tokens in and 20 out" in result.err
    body = server.bodies[0]
    assert {k: v for k, v in body.items() if k not in ("messages", "response_format")} == {
        "model": "big",
        "max_tokens": 99,
        "seed": 1,
    }
    assert body["messages"][0]["content"][0]["image_url"]["detail"] == "low"
    assert set(server.keys) == {"Bearer sk-secret"}
    cli("retrieve")
    assert "grid@20" in cli("rerank").out and len(server.bodies) == 4 + 2 + 4
    assert not any(b"sk-secret" in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())


def test_concurrency_is_used_and_bounded(caption, server, many):
    together, active, peaks = threading.Barrier(4, timeout=20), [], []

    def script(body):
        active.append(1)
        peaks.append(len(active))
        together.wait()
        active.pop()
        return 200, completion("a thing")

    server.script = script
    assert "40 captions" in caption("--concurrency", 4).out
    assert max(peaks) == 4


def test_a_rate_limit_is_retried(caption, server):
    server.script = lambda body: (429, {}) if len(server.bodies) < 3 else (200, completion("a thing"))
    assert "4 captions" in caption("--concurrency", 1).out and len(server.bodies) == 6


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (401, {"error": {"message": "bad key sk-secret"}}, "bad key [key] (check OPENAI_API_KEY)"),
        (403, [{"error": {"message": "no access"}}], "answered 403: no access"),
        (404, {"detail": "no such model"}, "no such model (check --mllm"),
        (429, {"error": {"code": "insufficient_quota", "message": "pay"}}, "the quota is spent"),
    ],
)
def test_a_hopeless_error_stops_at_once_and_keeps_what_was_paid_for(
    caption, server, monkeypatch, status, body, cause
):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-secret")
    server.script = lambda _: (200, completion("a thing")) if len(server.bodies) == 1 else (status, body)
    caption("--concurrency", 1, "--retries", 0, fails=cause)
    assert len(server.bodies) == 2 and "3 calls to make" in caption("--dry-run").out


def test_a_streak_of_failures_stops_the_run(caption, server, many):
    server.script = lambda body: (500, {"error": "no vision projector"})
    caption("--concurrency", 1, "--retries", 1, fails="10 failed calls in a row; the last: http")
    assert len(server.bodies) == 20


def test_a_time_out_loses_one_query(caption, server):
    done = threading.Event()

    def script(body):
        if "in green" in json.dumps(body):
            done.wait(30)
        return 200, completion("a thing")

    server.script = script
    result = caption("--timeout", 1.5, "--retries", 0)
    done.set()
    assert "3 captions" in result.out and "no answer in 1.5 s" in result.err


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (completion("", "length"), "raise --max-tokens"),
        (completion("<think>First, the", "length"), "raise --max-tokens"),
        (completion(None, refusal="No."), "refused"),
        (completion("I’m sorry, but I can’t help with identifying people."), "refused"),
        (completion("a", "content_filter"), "refused"),
        ({"error": {"message": "upstream died"}}, "upstream died"),
    ],
)
def test_a_non_answer_is_never_cached(caption, server, reply, cause):
    good, server.script = server.script, lambda body: (200, reply)
    assert cause in caption().err
    server.script = good
    assert "4 captions" in caption().out and len(server.bodies) == 8


def test_refused_parameters_are_replaced(caption, server):
    def script(body):
        for name in ("max_tokens", "temperature"):
            if name in body:
                return 400, {"error": {"message": "Unsupported for this model.", "param": name}}
        return 200, completion("a thing")

    server.script = script
    assert "4 captions" in caption("--concurrency", 1).out
    assert len(server.bodies) == 6 and server.bodies[-1]["max_completion_tokens"] == 2048


def test_an_unreachable_server_gets_one_line(caption, server):
    server.shutdown()
    server.server_close()
    caption("--retries", 0, fails=f"cannot reach the server {server.url}")


def test_a_servers_model_without_its_url_is_explained(cli):
    cli("caption", "--dataset", "shapes", "--mllm", "gpt-4o", fails="or --base-url")


def test_a_key_in_the_url_is_refused(cli):
    words = ["caption", "--dataset", "shapes", "--mllm", "m", "--base-url", "http://me:secret@127.0.0.1/v1"]
    assert "secret" not in cli(*words, fails="keep keys out").err


def test_calls_can_be_counted_and_capped(cli, caption, server):
    assert "4 calls to make" in caption("--dry-run").out
    assert not server.bodies and not Path("runs").exists()
    caption("--max-calls", 3, fails="cap of 3 calls")
    assert len(server.bodies) == len(lines(RUN / "captions.jsonl")) == 3
    assert "1 call to make" in cli("caption", "--dry-run").out
    cli("retrieve")
    assert "6 calls to make" in cli("rerank", "--dry-run").out and len(server.bodies) == 3


def test_a_server_that_cannot_read_grids_keeps_the_first_pass(cli, server):
    server.script = lambda body: (200, completion(counting_answer(parts_of(body))))
    cli("retrieve", "--dataset", "shapes")
    result = cli("rerank", "--mllm", "small", "--base-url", server.url)
    assert "first pass is kept" in result.err and "not reranked" in result.out and len(server.bodies) == 2
    assert [r["ranking"] for r in lines(RUN / "rerank.jsonl")] == [
        r["ranking"] for r in lines(RUN / "retrieve.jsonl")
    ]
    cli("rerank", "--method", "pointwise", fails="needs a local model")


def answered(request):
    body = completion(colour_answer(parts_of(request["body"])))
    return {"custom_id": request["custom_id"], "response": {"status_code": 200, "body": body}, "error": None}


def write(path, records):
    Path(path).write_text("".join(json.dumps(record) + "\n" for record in records))


def test_batches_come_back_in_any_order_failed_or_missing(cli):
    assert (
        "4 requests"
        in cli("caption", "--dataset", "shapes", "--mllm", "big", "--export-batch", "in.jsonl").out
    )
    a, b, c, d = lines("in.jsonl")
    assert (a["method"], a["url"], a["body"]["model"]) == ("POST", "/v1/chat/completions", "big")
    failed = {"custom_id": b["custom_id"], "response": None, "error": {"message": "expired"}}
    write("out.jsonl", [answered(d), failed, answered(a)])
    result = cli("caption", "--import-batch", "out.jsonl")
    assert "2 captions" in result.out and "still needed for 1 query" in result.err
    assert "1 query went on without an answer (expired)" in result.err
    cli("caption", "--export-batch", "in.jsonl")
    assert lines("in.jsonl") == [b, c]
    cli("caption", "--import-batch", "in.jsonl", fails="import the batch's output file")
    write("out.jsonl", map(answered, [c, b]))
    cli("caption", "--import-batch", "out.jsonl")
    captions = [row["caption"] for row in lines(RUN / "captions.jsonl")]
    assert captions == [f"a {colour} thing" for colour in ("blue", "green", "yellow", "purple")]

    cli("retrieve", "--fusion", "sum", "--alpha", 0)
    cli("rerank", "--topk", 23, "--export-batch", "grids.jsonl")
    cli("rerank", "--import-batch", "out.jsonl", fails="answers none of this stage's requests")
    assert "rerank is unfinished" in cli("evaluate").err
    write("out.jsonl", map(answered, reversed(lines("grids.jsonl"))))
    assert "grid@23" in cli("rerank", "--import-batch", "out.jsonl").out
    assert json.loads((RUN / "metrics.json").read_text())["rerank"]["scores"]["R@1"] == 100
    assert "0 requests" in cli("rerank", "--export-batch", "grids.jsonl").out
    assert "grid@23" in cli("evaluate").out


@pytest.mark.parametrize(("limit", "value"), [("MAX_REQUESTS", 15), ("MAX_BYTES", 20_000)])
def test_a_batch_is_split_at_the_limits(cli, many, monkeypatch, limit, value):
    monkeypatch.setattr(batch, limit, value)
    cli("caption", "--dataset", "shapes", "--mllm", "big", "--export-batch", "in.jsonl")
    files = sorted(Path().glob("in*.jsonl"))
    assert len(files) > 2 and len({line["custom_id"] for file in files for line in lines(file)}) == 40
    assert all(len(lines(f)) <= batch.MAX_REQUESTS and f.stat().st_size <= batch.MAX_BYTES for f in files)


def test_an_export_replaces_only_earlier_exports(cli, many, monkeypatch):
    words = ["caption", "--dataset", "shapes", "--mllm", "big", "--export-batch"]
    with monkeypatch.context() as patch:
        patch.setattr(batch, "MAX_REQUESTS", 15)
        cli(*words, "in.jsonl")
    cli(*words, "in.jsonl")
    assert [path.name for path in Path().glob("in*")] == ["in.jsonl"]
    write("out.jsonl", map(answered, lines("in.jsonl")))
    cli(*words, "out.jsonl", fails="not an earlier export")
    assert "captions are unfinished" in cli("retrieve").err
    assert "40 captions" in cli("caption", "--import-batch", "out.jsonl").out


def test_the_answer_cache_refuses_pickles_and_never_evicts(cache):
    answers = AnswerCache(cache)
    with sqlite3.connect(cache / "answers" / "cache.db") as db:
        assert db.execute("SELECT value FROM Settings WHERE key='eviction_policy'").fetchone() == ("none",)
    diskcache.Cache(cache / "answers").set("key", {"pickled": True})
    with pytest.raises(SquareError, match="holds a pickle"):
        answers.get("key")
    assert (cache / "answers").stat().st_mode & 0o777 == 0o700
