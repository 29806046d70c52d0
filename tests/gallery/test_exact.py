import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from square.data import tie_key, unit
from square.gallery import exact
from square.gallery.exact import Gallery
from square.gallery.scoring import Sample, Scorer
from square.store.vectors import VectorStore


def gallery_of(matrix, rows):
    keys = np.array([tie_key(f"content {row}").hex() for row in rows], "S32")
    return Gallery([f"item {n}" for n in range(len(rows))], matrix, np.asarray(rows, np.int64), keys)


@settings(max_examples=60)
@given(seed=st.integers(0, 999), count=st.integers(1, 300), stored=st.integers(1, 900), k=st.integers(1, 40))
def test_search_equals_a_sort_of_every_score(seed, count, stored, k):
    rng = np.random.default_rng(seed)
    matrix = unit(rng.normal(size=(stored, 8)))
    rows = rng.integers(stored, size=count)
    mask = rng.random(count) < 0.6 if seed % 2 else None
    probes = unit(rng.normal(size=(2, 8)))
    scorers = [Scorer(probes, lambda d: {"a": d[0], "b": np.tanh(d[1])}), Scorer(probes[:1])]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(exact, "BLOCK", 100)
        gallery = gallery_of(matrix, rows)
        results = list(gallery.search(scorers, k, mask))
    for scorer, (positions, scores) in zip(scorers, results, strict=True):
        every = scorer.combine(probes.astype(float) @ matrix.T)[rows]
        order = sorted(range(count), key=lambda n: (-every[n], tie_key(gallery.ids[n])))
        assert positions.tolist() == [n for n in order if mask is None or mask[n]][:k]
        np.testing.assert_allclose(scores, every[positions], atol=1e-5)
        assert gallery.rank_of(scorer, next(gallery.scan([scorer])), order[count // 2]) == count // 2 + 1


def test_the_sample_does_not_depend_on_order():
    matrix = unit(np.random.default_rng(0).normal(size=(5000, 4)))
    forward, backward = (gallery_of(matrix, rows).sample for rows in (range(5000), range(4999, -1, -1)))
    assert len(forward) == Sample.SIZE
    np.testing.assert_array_equal(forward.vectors, backward.vectors)


def test_the_store_ignores_a_killed_writers_bytes_and_keeps_first_values(tmp_path):
    store = VectorStore(tmp_path)
    store.add(["a"], np.array([[1, 2]], np.float32))
    with (tmp_path / "vectors.f32").open("ab") as file:
        file.write(b"torn!")
    assert store.matrix().tolist() == [[1, 2]]
    assert store.add(["b", "a"], np.array([[3, 4], [9, 9]], np.float32)).tolist() == [1, 0]
    assert VectorStore(tmp_path).matrix().tolist() == [[1, 2], [3, 4]]
    assert store.rows(["c", "b"]).tolist() == [-1, 1]
