import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from square import Index, SquareError
from square._compat.csv_catalogue import Column, read_sheet, typed_columns, write_table
from square.catalogue import table as tables
from square.catalogue.lookup import Catalogue
from square.catalogue.matching import ImageNames
from square.data import unit
from square.gallery.exact import Gallery
from square.gallery.scope import best_of_each
from square.gallery.scoring import Scorer
from square.pictures.drawing import COLOURS, SHAPES
from square.query import Query
from square.sqaf.default import Default
from square.sqaf.evidence import Evidence


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("a.jpg", ["a.jpg"]),
        ("A.JPG", ["a.jpg"]),
        (".\\men\\a.jpg", ["men/a.jpg"]),
        ("C:\\shop\\images\\men\\a.jpg", ["men/a.jpg"]),
        ("https://shop.example/i/men/caf%C3%A9.png?v=2", ["men/cafe\u0301.png"]),
        ("café.png", ["men/cafe\u0301.png"]),
        ("0042", ["women/0042.jpg"]),
        ("b.jpg", ["men/b.jpg", "women/b.jpg"]),
        ("kids/b.jpg", []),
        ("42", []),
    ],
)
def test_file_names(written, expected):
    names = ["a.jpg", "men/a.jpg", "men/b.jpg", "women/b.jpg", "men/cafe\u0301.png", "women/0042.jpg"]
    assert [names[position] for position in ImageNames(names).find(written)] == expected


@pytest.fixture
def table(tmp_path):
    source = tmp_path / "products.csv"
    source.write_text(
        'file,sku,price,in_stock,new,Size "EU",weight,name\n'
        "a.jpg,007,19.99,yes,1,38,2,O'Neill shirt\n"
        "b.jpg,070,75,yes,0,40,ask us,Größe\n"
        "c.jpg,700,5,no,1,,3,\n"
    )
    sheet, path = read_sheet(source), tmp_path / "it's [a] x=1" / "copy.parquet"
    write_table(path, sheet.lines, typed_columns(sheet, "file"), "file")
    return tables.Table(path)


# The fourth verdict is that of an image with no row.
@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("price < 50 and in_stock", "1000"),
        ("not in_stock or PRICE between 70 and 80", "0110"),
        ("in_stock = 'yes'", "1100"),
        ("new", "1010"),
        ("new and in_stock", "1000"),
        ("sku in ('007', '700') -- a comment", "1010"),
        ('"Size ""EU""" >= 40', "0100"),
        ("name ilike 'o''neill%'", "1000"),
        ("name not like '%e'", "1000"),
        ("contains(upper(trim(name)), 'GRÖ')", "0100"),
        ("regexp_matches(sku, '^0+7$')", "1000"),
        ("price is null", "0001"),
        ("coalesce(price, 0) * 2 < 11", "0011"),
        ("try_cast(weight as double) > 2", "0010"),
    ],
)
def test_filters(table, where, expected):
    assert "".join(str(int(verdict)) for verdict in table.matches(where)) == expected


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("prize < 5", 'unknown column prize; the catalogue has file, sku, price, in_stock, new, "Size'),
        ('name = "red"', "text goes in single quotes"),
        ("weight < 5", "weight is text because of line 3: 'ask us'"),
        ("price <", "cannot read the filter"),
        ("price", "true or false"),
        ("name", "true or false"),
        ("price < 5 cheap", "one condition"),
        ("price < 5, in_stock", "one condition"),
        ("true from catalogue; select true", "one condition"),
        ("true from catalogue union all select true", "one condition"),
        ("true from catalogue; copy catalogue to '{out}'; select true", "cannot read the filter"),
        ("distinct in_stock", "one condition"),
        ("exists (from read_csv('{csv}'))", "subquery"),
        ("price in (select 5)", "subquery"),
        ("length(getenv('SQUARE_TEST')) > 0", "cannot use getenv"),
        ("current_setting('threads') > 0", "cannot use current_setting"),
        ("length(repeat(name, 1000000000)) > 0", "cannot use repeat"),
        ("regexp_matches(name, name)", "pattern in single quotes"),
        ("price = max(price)", "cannot use max"),
        ("row_number() over () = 1", "window"),
        ("name::int[9999] is null", "cannot cast"),
        ("columns(*) is null", "cannot hold"),
        ("price < ?", "one condition"),
        ("rowid = 0", "unknown column"),
        ("name = '\udcff'", "not text"),
        ("price < 5 or " * 200 + "true", "at most 2,000 characters"),
        ("price" + "+1" * 900 + ">0", "filter"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_a_filter_is_one_plain_condition(table, tmp_path, where, message):
    with pytest.raises(SquareError, match=message) as error:
        table.matches(where.format(csv=tmp_path / "products.csv", out=tmp_path / "out.csv"))
    assert "\n" not in str(error.value) and not (tmp_path / "out.csv").exists()
    assert table.matches("in_stock").sum() == 2


def test_the_engine_reads_no_file_even_unchecked(table, tmp_path):
    for statement in (f"FROM read_csv('{tmp_path / 'products.csv'}')", "SET enable_external_access=true"):
        with pytest.raises(tables.duckdb.Error, match=r"disabled|locked"):
            table._arrays(statement)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    count, random = 200_000, np.random.default_rng(0)
    ids, prices = [f"{n}.jpg" for n in range(count)], random.permutation(count)
    keys = np.array([random.bytes(16).hex() for _ in ids], "S32")
    gallery = Gallery(ids, unit(random.normal(size=(count, 16))), np.arange(count), keys)
    path = tmp_path_factory.mktemp("large") / "copy.parquet"
    columns = [Column("file", "VARCHAR", ids[::-1]), Column("price", "BIGINT", prices[::-1].tolist())]
    write_table(path, range(count), columns, "file")
    return gallery, Catalogue(tables.Table(path), ids, path.with_name("join.npz")), prices


def test_a_filter_that_keeps_a_hundredth_equals_a_search_of_those_alone(large):
    gallery, catalogue, prices = large
    kept, random = np.flatnonzero(prices < 2000), np.random.default_rng(1)
    alone = Gallery(
        [gallery.ids[p] for p in kept], gallery.vectors(kept), np.arange(2000), gallery.keys[kept]
    )

    def embed(texts):
        return unit([np.random.default_rng(list(text.encode())).normal(size=16) for text in texts])

    for text in ("in red", "with a hood", "shorter"):
        image = unit(random.normal(size=(1, 16)))
        scorer = Default()(Evidence(Query("q", text=text), None, image, gallery.sample, embed))
        found, scores = next(gallery.search([scorer], 50, catalogue.passing("price < 2000")[0]))
        expected, expected_scores = next(alone.search([scorer], 50))
        assert found.tolist() == kept[expected].tolist() and scores.tolist() == expected_scores.tolist()
        assert [record["price"] for record in catalogue.table.records(catalogue.rows[found])] == prices[
            found
        ].tolist()


def test_a_slow_filter_is_stopped(large, monkeypatch):
    monkeypatch.setattr(tables, "MAX_SECONDS", 0.01)
    with pytest.raises(SquareError, match="took over"):
        large[1].passing(" or ".join(f"regexp_matches(upper(file), '(.*.){{9}}x{n}')" for n in range(40)))
    monkeypatch.undo()
    assert large[1].passing("price < 7")[0].sum() == 7


def test_groups_are_found_behind_large_ones(large):
    gallery = large[0]
    scorer = Scorer(gallery.vectors(slice(1)))
    order = np.argsort(-(gallery.matrix @ scorer.probes[0]))
    groups = np.empty(len(order), np.int64)
    groups[order] = np.arange(len(order)) // 3000
    found, _ = best_of_each(gallery, scorer, 4, np.ones(len(order), bool), groups)
    assert found.tolist() == order[:12000:3000].tolist()


@pytest.fixture
def shop(shapes, encoder, cli):
    """Each shape is a product in six colours. The last image has no row, and the last row no image."""
    names = [(colour, shape) for shape in SHAPES for colour in COLOURS][:-1]
    rows = [f"{c}-{s}.png;00{list(SHAPES).index(s)};{c};{10 + n},50" for n, (c, s) in enumerate(names)]
    Path("products.csv").write_text("\n".join(["\ufefffile;sku;colour;price", *rows, "gone.png;9;red;1"]))
    shutil.move(shapes / "images", "shop")
    assert cli("index", "shop", "--metadata", "products.csv").out == (
        "24 images in the index: 24 embedded now. Catalogue: 24 rows, 1 with no image; 1 image with no row.\n"
    )
    return lambda *words: [json.loads(n) for n in cli("search", "shop", "--json", *words).out.splitlines()]


FIRST = f"red-{next(iter(SHAPES))}.png"


def test_the_filter_comes_before_the_top_k(shop, cli):
    hits = shop("--text", "blue", "--top", 3, "--where", "colour = 'red' and price < 25")
    assert [hit["columns"]["colour"] for hit in hits] == ["red"] * 3
    (hit,) = shop("--text", "blue", "--where", f"file = '{FIRST}'")
    price = 10.5 + list(COLOURS).index("red")
    assert hit["columns"] == {"file": FIRST, "sku": "000", "colour": "red", "price": price}
    shown = cli("search", "shop", "--text", "blue", "--where", f"file = '{FIRST}'", "--explain").out.split()
    assert shown[-4:] == [FIRST, "000", "red", str(price)]
    assert shop("--text", "blue", "--where", "price > 1000") == []


def test_only_filtered_images_are_reranked(shop, mllm, cli):
    from fakes import counting_answer

    mllm.answer = counting_answer
    hits = shop("--text", "blue", "--where", "colour = 'red'", "--topk", 4, "--method", "grid")
    assert [hit["columns"]["colour"] for hit in hits] == ["red"] * 4


def test_group_by_gives_each_other_product_once(shop):
    shutil.copy(Path("shop", FIRST), "upload.png")
    query = "--image", "upload.png", "--text", "in blue", "--top", 30
    best = {}
    for hit in shop(*query):
        best.setdefault(hit["columns"].get("sku"), hit)
    assert list(best.pop("000")) and len(best) == 4 and best[None]["columns"] == {}
    assert shop(*query, "--group-by", "SKU") == list(best.values())
    blue = shop(*query, "--group-by", "sku", "--where", "colour = 'blue'")
    assert sorted(hit["columns"]["sku"] for hit in blue) == ["001", "002", "003"]


def test_images_with_no_value_are_products_of_their_own(shop):
    Path("products.csv").write_text(Path("products.csv").read_text().replace(";001;", ";;"))
    assert len(shop("--text", "red", "--top", 30, "--group-by", "sku")) == 3 + 6 + 1


def test_an_edit_is_picked_up_and_embeds_nothing(shop, cli, encoder):
    csv, running = Path("products.csv"), Index("shop")
    query = "--text", "red", "--where", "price > 90"
    assert running.search(text="red", where="price > 90") == []
    csv.write_text(csv.read_text().replace(";10,50", ";99,50"))
    assert shop(*query, "--no-update") == []
    assert len(shop(*query)) == len(running.search(text="red", where="price > 90")) == 1
    assert encoder.embedded() == 24

    csv.write_text(csv.read_text() + f'\n{FIRST};"1;red;1')
    cli("index", "shop", fails="line 26: not valid CSV")
    assert len(shop(*query, "--no-update")) == 1
    csv.unlink()
    assert len(shop(*query)) == 1 and "as it was last read" in cli("index", "shop").err

    assert "Catalogue" not in cli("index", "shop", "--no-metadata").out
    assert running.columns == [] and "columns" not in shop("--text", "red")[0]
    cli("search", "shop", *query, fails="need a catalogue")


def test_a_csv_inside_the_folder_moves_with_it(shop, cli):
    cli("index", "shop", "--metadata", shutil.move("products.csv", "shop"))
    os.rename("shop", "moved")
    assert "0 embedded now. Not read: 1 .csv. Catalogue: 24 rows" in cli("index", "moved").out


def test_mistakes_with_a_catalogue(shop, cli):
    cli("search", "shop", "--text", "red", "--group-by", "id", fails="has file, sku, colour, price")
    cli("index", "shop", "--path-column", "image", fails="unknown column image")
    cli("index", "shop", "--path-column", "sku", fails="no row of")
    cli("index", "shop", "--metadata", "absent.csv", fails="absent.csv is not a file")
    Path("ids.csv").write_text("sku,price\n1,2\n")
    cli("index", "shop", "--metadata", "ids.csv", fails="--path-column one of sku, price")
    assert Index("shop").columns == ["file", "sku", "colour", "price"]
    for subfolder in ("shop/a", "shop/b"):
        os.mkdir(subfolder)
        shutil.copy(Path("shop", FIRST), Path(subfolder, "gone.png"))
    assert "1 name left out, as 'gone.png' may be a/gone.png or b/gone.png" in cli("index", "shop").out


def test_a_newer_or_damaged_copy_is_named(shop, cli, cache, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(tables, "FORMAT", tables.FORMAT + 1)
        cli("index", "shop", "--metadata", "products.csv")
    cli("search", "shop", "--text", "red", fails="upgrade square")
    next((cache / "catalogues").glob("*.parquet")).write_bytes(b"damaged")
    cli("search", "shop", "--text", "red", "--no-update", fails="give --metadata")
    assert shop("--text", "red")[0]["columns"]["colour"] == "red"


def test_threads_get_their_own_answers(shop):
    index = Index("shop")

    def count(limit):
        return len(index.search(text="red", top=30, where=f"price < {10 + limit}"))

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(count, range(23))) == list(range(23))


def test_a_plain_search_imports_none_of_this(shapes, cache):
    program = (
        "import sys, fakes, square.encoders; from square import Index;"
        "square.encoders.load_encoder = lambda *_: fakes.ColourEncoder();"
        "index = Index(sys.argv[1]); index.update(); assert index.search(text='red') and not index.columns;"
        "print([m for m in ('duckdb', 'lancedb', 'pyarrow', 'ray') if m in sys.modules])"
    )
    done = subprocess.run(
        [sys.executable, "-c", program, shapes / "images"], cwd=Path(__file__).parents[1], capture_output=True
    )
    assert done.stdout == b"[]\n", done.stderr


def test_members_of_earlier_releases(table, tmp_path):
    names = ["c.jpg", "other.jpg", "a.jpg"]
    catalogue = Catalogue(table, names, tmp_path / "join.npz")
    with pytest.deprecated_call():
        assert catalogue.mask("price < 10").tolist() == [True, False, False]
        assert [record.get("sku") for record in catalogue.records(np.arange(3))] == ["700", None, "007"]
        assert len(set(catalogue.groups("new"))) == 2 and catalogue.conflict is None
        assert table.join(names).rows.tolist() == [2, -1, 0]
