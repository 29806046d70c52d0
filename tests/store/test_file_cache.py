from square.store.file_cache import FileCache, content_name, open_file_cache


def test_a_file_cache_drops_what_was_used_longest_ago(tmp_path):
    files = FileCache(tmp_path, 3_000_000)
    for number in range(60):
        files.put(str(number), bytes([number]) * 100_000)
        assert files.get("0")
    assert files.get("1") is None and files.get("59").read_bytes() == bytes([59]) * 100_000
    assert sum(path.stat().st_size for path in tmp_path.rglob("*.val")) <= 3_100_000
    assert files.put("large", bytes(4_000_000)).stat().st_size == 4_000_000


def test_any_name_may_be_asked_for(tmp_path):
    assert [FileCache(tmp_path, 10**6).get(name) for name in ("cache.db", "..", "\udc80", "")] == [None] * 4


def test_the_loose_files_of_format_1_are_taken_over(tmp_path):
    old = tmp_path / "web/v1/uploads" / content_name(b"picture")
    old.parent.mkdir(parents=True)
    old.write_bytes(b"picture")
    assert open_file_cache(tmp_path, "uploads", 10**6).get(old.name).read_bytes() == b"picture"
    assert not old.exists()
