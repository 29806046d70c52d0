import csv
import datetime
import json

import duckdb
import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from square import SquareError
from square.catalogue.table import Table, store
from square.feeds import cells
from square.feeds.values import infer_types
from square.feeds.variants import read_variants

CLEAN = """\
file,sku,ean,price,in_stock,added,name
a.jpg,007,12345678901234567890,19.99,true,2024-01-31,"Shirt, red"
sub/b.jpg,070,12345678901234567891,1234.5,false,2024-02-01,Größe 5
c.jpg,700,,,,,
"""
VALUES = {
    "sku": ["007", "070", "700"],
    "ean": ["12345678901234567890", "12345678901234567891", None],
    "price": [19.99, 1234.5, None],
    "in_stock": [True, False, None],
    "added": ["2024-01-31", "2024-02-01", None],
    "name": ["Shirt, red", "Größe 5", None],
}
GERMAN = """\
file;sku;ean;price;in_stock;added;name
a.jpg;007;12345678901234567890;19,99 €;WAHR;31.01.2024;Shirt, red
sub\\b.jpg;070;12345678901234567891;1.234,50 €;FALSCH;01.02.2024;Größe 5
c.jpg;700;;#NV;;;
"""
SAVED = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "german": GERMAN,
    "sep line": "\ufeffsep=;\r\n" + GERMAN,
    "tabs": GERMAN.replace(";", "\t"),
    "blank rows": "\n" + GERMAN.replace("\n", "\n;;;;;;\n\n"),
    "title": "Spring, 2024;;;;;;\n" + GERMAN,
    "spare columns": GERMAN.replace("\n", ";;\n"),
    "spaces": GERMAN.replace(";", " ; "),
    "short rows": CLEAN.replace(",,,,,", ""),
    "yes and no": CLEAN.replace("true", "Yes").replace("false", "NO"),
    "american": CLEAN.replace("1234.5", '"$1,234.50"')
    .replace("2024-01-31", "1/31/2024")
    .replace("2024-02-01", "2/1/2024"),
    "decomposed accents": CLEAN.replace("ö", "o\u0308").replace("e 5", "e\xa05"),
    "notes": "# Required,# An id,# A code,# A price,# Stock,# A day,# A name\n" + CLEAN,
    "a heading twice": CLEAN.replace("\n", ",\n").replace("name,", "name,price"),
    "two files joined": CLEAN.replace("c.jpg", CLEAN.split()[0] + "\nc.jpg"),
    "serial dates": CLEAN.replace("2024-01-31", "45322").replace("2024-02-01", "45323"),
    "currency codes": CLEAN.replace("19.99", "19.99 CAD").replace("1234.5", '"CAD 1,234.50"'),
    "protected ids": CLEAN.replace(",007,", ',="007",'),
}


def table_of(path, path_column=None):
    with read_variants(path, path_column) as variants:
        store(path.with_name("copy.parquet"), variants, infer_types(variants))
    return Table(path.with_name("copy.parquet"))


def columns(table):
    records = table.records(table.starts[:-1].tolist())
    return {name: [record[name] for record in records] for name in table.columns}


@pytest.fixture
def read(tmp_path):
    def read(content, path_column="file"):
        path = tmp_path / "it's [a] *.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return table_of(path, path_column)

    return read


@pytest.mark.parametrize("form", SAVED)
def test_a_csv_reads_the_same_however_it_was_saved(read, form):
    values = columns(read(SAVED[form], None))
    assert [name.replace("\\", "/") for name in values.pop("file")] == ["a.jpg", "sub/b.jpg", "c.jpg"]
    assert values == VALUES


ROWS = [
    {
        "file": "a.jpg",
        "sku": "007",
        "weight": 1.234,
        "count": 3,
        "new": True,
        "day": datetime.date(2024, 1, 31),
    },
    {
        "file": "b.jpg",
        "sku": "070",
        "weight": None,
        "count": 40,
        "new": False,
        "day": datetime.date(2024, 2, 1),
    },
]


@pytest.mark.parametrize("kind", ["jsonl", "json", "parquet", "xlsx"])
def test_every_format_gives_the_same_columns(tmp_path, kind):
    path, lines = tmp_path / f"feed.{kind}", tmp_path / "feed.jsonl"
    lines.write_text("\ufeff" + "\r\n\r\n".join(json.dumps(row, default=str) for row in ROWS))
    if kind == "json":
        path.write_text(json.dumps(ROWS, default=str, indent=1))
    elif kind == "parquet":
        duckdb.execute(f"COPY (FROM read_json('{lines}')) TO '{path}'")
    elif kind == "xlsx":
        book = openpyxl.Workbook()
        book.active.append(["Fill in the next sheet."])
        sheet = book.create_sheet()
        for row in ([], ["Spring"], list(ROWS[0]), *(list(row.values()) for row in ROWS)):
            sheet.append(row)
        book.save(path)
    expected = {name: [row[name] for row in ROWS] for name in ROWS[0]}
    assert columns(table_of(path)) == expected | {"day": ["2024-01-31", "2024-02-01"]}


@pytest.mark.parametrize("kind", ["jsonl", "parquet", "xlsx"])
def test_a_damaged_file_is_named(tmp_path, kind):
    (path := tmp_path / f"feed.{kind}").write_text('{"file": "a.jpg"}\n{oops\n')
    with pytest.raises(SquareError, match=f"cannot read .*feed.{kind}"):
        table_of(path)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("file,x\na,1.234\nb,0.5\n", [1.234, 0.5]),
        ("file;x\na;1.234\nb;2,5\n", [1234, 2.5]),
        ("file;x;y\na;1.234;2,50\nb;7;1\n", [1234, 7]),
        ("file,x,y\na,1.234,2.50\nb,7,1\n", [1.234, 7]),
        ("file;x\na;1\u202f234,5\nb;−,5\n", [1234.5, -0.5]),
        ("file,x\na,4006381333931\nb,1E-05\n", [4006381333931, 1e-5]),
        ("file,x\na,(3)\nb,4.50-\nc,１２\nd,#DIV/0!\n", [-3, -4.5, 12, None]),
        ("file,x\na,5\nb,nan\n", [5, None]),
        ("file,x,y\n,EUR,kg\na,5,1\n", [None, 5]),
        ("file,x\na,12.500 KWD\nb,3 KWD\n", [12.5, 3]),
        ("file;x\na;1,200 JPY\nb;980 JPY\n", [1200, 980]),
        ("file;x\na;₹1,23,456.50\nb;99 INR\n", [123456.5, 99]),
        ("file;x\na;1 299,00 zł\nb;5 PLN\n", [1299, 5]),
        ("file,x\na,TOP100\nb,TOP101\n", ["TOP100", "TOP101"]),
        ("file,x\na,5 PCS\nb,6 PCS\n", ["5 PCS", "6 PCS"]),
        ("file,x\na,45322\nb,45323\n", [45322, 45323]),
        ("file,x\na,10/12/14\nb,16/18/20\n", ["10/12/14", "16/18/20"]),
        ("file,x\na,1E5\nb,2E5\n", ["1E5", "2E5"]),
        ("file,x\na,NA\nb,EU\n", ["NA", "EU"]),
        ('file,x\na,"two\r\nlines\r\n"\nb,24" screen\n', ["two\nlines", '24" screen']),
        ('file\tx\na\t"Big" mug\nb\t"5\n', ['"Big" mug', '"5']),
        pytest.param("file,x\na," + "cotton " * 500_000 + ".\n", ["cotton " * 500_000 + "."], id="long"),
    ],
)
def test_values(read, content, expected):
    assert columns(read(content))["x"] == expected


def test_a_cell_far_below_the_first_still_counts(read):
    table = read("file,x,y\n" + "a,1,2\n" * 5000 + "b,2.5,ask\n")
    assert table.records([5000]) == [{"file": "b", "x": 2.5, "y": "ask"}]
    assert table.notes == {"y": "y is text because of line 5002: 'ask' in the column y"}


@pytest.mark.parametrize(
    ("content", "where", "message"),
    [
        ("file,x\na,5\n\nb,1.234\n", "x < 2", "line 4: '1.234' in the column x, which may be thousands"),
        ("sep=;\nfile;x\na;1,234\n", "x < 2", "line 3: '1,234' .* may be thousands or a fraction"),
        ("file;x\na;1,5\nb;2.5\nc;3,5\n", "x < 2", "line 3: '2.5'"),
        ("file,x\na,$5\nb,$6\nc,200 JPY\n", "x < 9", "line 4: '200 JPY' .* another currency"),
        ("file;x\na;4,00638E+12\n", "x > 1", r"line 2: '4,00638E\+12' .* Excel rounded"),
        ("file,x\na,01/02/2024\n", "x > '2024-01-15'", "line 2: '01/02/2024' .* YYYY-MM-DD"),
        ("file,x\na,31.01.2024\nb,soon\n", "x > '2024-01-15'", "line 3: 'soon'"),
    ],
)
def test_a_doubtful_column_loads_as_text_and_a_filter_on_it_names_the_cell(read, content, where, message):
    with pytest.raises(SquareError, match=message):
        read(content).matches(where)


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("created_at <= '2024-06-30'", "110"),
        ("created_at < '2024-06-30 12:00'", "100"),
        ("year(created_at) = 2024 and month(created_at) = 7", "001"),
        ("created_at + 1 = date '2024-07-01'", "010"),
        ("created_at like '2024-06%'", "110"),
        ("created_at >= '2024-07'", "001"),
    ],
)
def test_dates_are_dates(read, where, expected):
    table = read('file,created_at\na,"6/1/24, 9:05 AM"\nb,"6/30/24, 3:22 PM"\nc,2024-07-02T01:00:00+09:00\n')
    assert "".join(str(int(verdict)) for verdict in table.matches(where)[:-1]) == expected


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("a.jpg, b.PNG;c.jpg|d.jpg\ne.jpg;", ["a.jpg", "b.PNG", "c.jpg", "d.jpg", "e.jpg"]),
        ("shirt, red; large.jpg", ["shirt, red; large.jpg"]),
        ("[draft] a.jpg", ["[draft] a.jpg"]),
        (
            "http://h/w_1,h_2/a.jpg?c=1,2,http://h/7 http://h/8",
            ["http://h/w_1,h_2/a.jpg?c=1,2", "http://h/7", "http://h/8"],
        ),
        ('["a.jpg", "http://h/7"]', ["a.jpg", "http://h/7"]),
        ("['a.jpg', 'b.jpg']", ["a.jpg", "b.jpg"]),
        ('[{"src": "a.jpg", "alt": "front"}]', ["a.jpg"]),
    ],
)
def test_a_cell_may_list_pictures(read, cell, expected):
    assert read('sku,images\n1,"' + cell.replace('"', '""') + '"\n', None).pictures() == expected


def test_every_column_of_pictures_counts_and_no_other(read):
    table = read(
        "link,front,back,swatch_image,description\n"
        "http://h/p/1,a.jpg,,red.png,<p>See</p> chart.jpg\n"
        "http://h/p/2,b.jpg,c.jpg,red.png,Plain\n",
        None,
    )
    assert table.pictures() == ["a.jpg", "b.jpg", "c.jpg"]


def test_two_filled_columns_of_one_name_both_stay(read):
    assert columns(read("file,x,X\na,1,2\n")) == {"file": ["a"], "x": [1], "X_2": [2]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("file,x\na,19,99\n", r"line 2: '99' is past the header's 2 columns"),
        ('file,x\na,"open\nb,2\n', r"line 2: not valid CSV"),
        ("file,x\na,b\nc,Größe\n".encode("cp1252"), r"line 3: 'Gr.*e' is not UTF-8; save it as"),
        (("file,x\n" + "a,b\n" * 9000 + "c,Größe\n").encode("cp1252"), r"line 9002: 'Gr.*e' is not UTF-8"),
        ("file,x\na,b\n".encode("utf-16"), r"is not UTF-8"),
        ("file,x\n", "has no products"),
        ("", "has no products"),
        ("file" + ",x" * 1000 + "\na" + ",1" * 1000, "more than 1,000 columns"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_a_file_that_is_not_valid_gets_its_line_and_fix(read, content, message):
    with pytest.raises(SquareError, match=message):
        read(content)


def test_the_limit_on_size(read, monkeypatch):
    monkeypatch.setattr(cells, "MAX_BYTES", 10)
    with pytest.raises(SquareError, match="holds more than"):
        read(CLEAN)


ODD = [
    "1e400",
    "9" * 30,
    "1E+99",
    "-0",
    "()",
    "$",
    "5 EUR",
    "1,234",
    "0000-00-00",
    "31.02.2024",
    "1/2/24 25:61",
]
ODD += [
    "45322",
    "79999.9",
    "epoch",
    "infinity",
    "yes",
    '="',
    "[",
    '["a.jpg"',
    "{0}",
    "\\",
    "\0",
    "#REF!",
    "rowid",
]
CELLS = st.sampled_from(ODD) | st.text(st.characters(codec="utf-8"), max_size=6)


@settings(max_examples=15)
@given(
    st.lists(st.tuples(CELLS, CELLS, CELLS), min_size=1, max_size=3),
    st.sampled_from(["pictures", "c0", "{x}'"]),
)
def test_any_valid_csv_loads_whatever_its_cells_hold(tmp_path_factory, rows, heading):
    path = tmp_path_factory.mktemp("any") / "feed.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("file", heading, "date", "price"), *(("a.jpg", *row) for row in rows)])
    assert columns(table_of(path, "file"))["file"] == ["a.jpg"] * len(rows)
