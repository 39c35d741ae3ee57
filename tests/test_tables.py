"""Users' files as people really save them, and the files that we write."""

import csv
import io
import json

import openpyxl
import pyarrow
import pyarrow.parquet
import pytest

from zoo import ZooError
from zoo.data.tables import read_table
from zoo.data.writing import write_table

HEADER = ["id", "text", "label"]
ROWS = [["007", "Sedap, murah; bersih", "NA"], ["2", 'Kata "kafé"\nbaris dua', "null"], ["1e5", "=1+1", "1.0"]]


def delimited(rows=(HEADER, *ROWS), **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return buffer.getvalue()


def read(path, **options):
    table = read_table(path, **options)
    return [table.columns, *(cells for _, cells in table.rows)]


def save_sheet(path, rows, **others):
    workbook = openpyxl.Workbook()
    for title, content in {"data": rows, **others}.items():
        sheet = workbook.create_sheet(title)
        for row in content:
            sheet.append(row)
    workbook.save(path)
    return workbook


SAVED = {
    "plain.csv": delimited().encode(),
    "semicolons.csv": delimited(delimiter=";").encode(),
    "hint.csv": ("sep=;\n" + delimited(delimiter=";")).encode(),
    "tabs.csv": delimited(delimiter="\t").encode(),
    "tabs.tsv": delimited(delimiter="\t").encode(),
    "quoted.csv": delimited(quoting=csv.QUOTE_ALL).encode(),
    "UPPER.CSV": delimited().encode("utf-8-sig"),
    "utf16.csv": delimited().encode("utf-16"),
    "excel-unicode.txt": delimited(delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "crlf.csv": delimited(lineterminator="\r\n").encode(),
    "title.csv": ("Reviews, March\n\n" + delimited()).encode(),
    "padded-title.csv": ("Text;;\n;;\n" + delimited(delimiter=";")).encode(),
    "blank-rows.csv": delimited([HEADER, [], ROWS[0], ["", "", ""], *ROWS[1:], [" "]]).encode(),
    "spare-columns.csv": delimited([[*row, "", ""] for row in (HEADER, *ROWS)]).encode(),
    "rows.jsonl": "\r\n\r\n".join(json.dumps(dict(zip(HEADER, row, strict=True))) for row in ROWS).encode("utf-8-sig"),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_saved_gives_the_clean_rows(tmp_path, name):
    (tmp_path / name).write_bytes(SAVED[name])
    assert read(tmp_path / name) == [HEADER, *ROWS]


def test_a_windows_code_page_is_asked_for_not_guessed(tmp_path):
    (tmp_path / "rows.csv").write_bytes(delimited().encode("cp1252"))
    with pytest.raises(ZooError, match=r"rows\.csv is not utf-8.*--encoding"):
        read(tmp_path / "rows.csv")
    assert read(tmp_path / "rows.csv", encoding="cp1252") == [HEADER, *ROWS]


@pytest.mark.parametrize(
    "texts", [['"Bagus" katanya', "biasa"], ['"Mula', "tengah", 'akhir"'], ['5" skrin', '"tak tutup']]
)
def test_quotes_in_an_unquoted_tsv_swallow_nothing(tmp_path, texts):
    (tmp_path / "rows.tsv").write_text("label\ttext\n" + "".join(f"a\t{text}\n" for text in texts))
    assert [row[1] for row in read(tmp_path / "rows.tsv")[1:]] == texts


@pytest.mark.parametrize("texts", [["satu, dua", "tiga, empat"], ["a; b", "c, d", "e"], ["satu", "dua"]])
def test_one_column_with_unquoted_commas(tmp_path, texts):
    (tmp_path / "rows.csv").write_text("\n".join(["Text", *texts]))
    assert read(tmp_path / "rows.csv") == [["Text"], *([text] for text in texts)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,label\na,x\nb, with comma,y\n", "row 3: 3 cells under a header of 2"),
        ('text,label\n"open,x\nb,y\n', "line 2: a quoted cell"),
        ("\n,,\n", "is empty"),
    ],
)
def test_a_malformed_file_is_reported_with_its_line(tmp_path, content, message):
    (tmp_path / "rows.csv").write_text(content)
    with pytest.raises(ZooError, match=message):
        read(tmp_path / "rows.csv")


def test_columns_match_in_any_case_and_are_never_guessed_among_several(tmp_path):
    (tmp_path / "rows.csv").write_text(" TEXT ,Star_Rating\na,1\n")
    table = read_table(tmp_path / "rows.csv")
    assert (table.text_column(None, "--column"), table.column("star rating")) == (0, 1)
    (tmp_path / "rows.csv").write_text("first,second\na,b\n")
    with pytest.raises(ZooError, match=r"'first', 'second'.*--column"):
        read_table(tmp_path / "rows.csv").text_column(None, "--column")


def test_a_workbook_with_a_title_notes_and_padded_codes(tmp_path):
    path = tmp_path / "rows.xlsx"
    workbook = save_sheet(path, [["Ulasan"], [], HEADER, [7, "NA", 1], [], ["007", "dua", 2.5]], notes=[["read me"]])
    workbook["data"]["A4"].number_format = "000"
    workbook.save(path)
    assert read(path) == [HEADER, ["007", "NA", 1], ["007", "dua", 2.5]]
    save_sheet(path, [HEADER, ROWS[0]], more=[HEADER, ROWS[1]])
    with pytest.raises(ZooError, match=r"several sheets \(data, more\)"):
        read(path)


@pytest.mark.parametrize("ending", ["xlsx", "json", "jsonl", "parquet"])
def test_typed_formats_give_back_what_was_written(tmp_path, ending):
    rows = [*ROWS, ["#N/A", "bell \x07 _x0041_", None]]
    write_table(tmp_path / f"out.{ending}", HEADER, rows)
    assert read(tmp_path / f"out.{ending}") == [HEADER, *rows]


def test_text_never_becomes_a_formula(tmp_path):
    cells = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", " =A1", "\t=A1", "-5", "+1.5", "a=b"]
    write_table(tmp_path / "out.csv", ["=head"], [[cell] for cell in cells])
    with (tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as stream:
        assert [row[0] for row in csv.reader(stream)] == ["'=head", *(f"'{cell}" for cell in cells[:6]), *cells[6:]]
    write_table(tmp_path / "out.xlsx", ["=head"], [[cell] for cell in cells])
    assert {row[0].data_type for row in openpyxl.load_workbook(tmp_path / "out.xlsx").active} == {"s"}


def test_run_keeps_rows_order_columns_and_types(tiny, tmp_path, cli):
    columns = {
        "id": [3, 1, 2],
        "Review": ["Ibu memasak nasi", None, "Ayah memandu lori"],
        "prediction": ["007", "NA", ""],
    }
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "in.parquet")
    assert (
        cli("run", tiny("classifier"), "--input", tmp_path / "in.parquet", "--output", tmp_path / "out.parquet").status
        == 0
    )
    written = pyarrow.parquet.read_table(tmp_path / "out.parquet").to_pydict()
    assert list(written.items())[:4] == [*columns.items(), ("prediction_2", ["makanan", None, "kenderaan"])]


def test_a_failed_run_leaves_an_existing_output_alone(tiny, tmp_path, cli):
    (tmp_path / "in.csv").write_text("id,text\n" + "1,nasi\n" * 300 + "2,a,b\n")
    (tmp_path / "out.csv").write_text("mine")
    arguments = ["run", tiny("word-vectors"), "--input", tmp_path / "in.csv", "--output", tmp_path / "out.csv"]
    assert "already exists" in cli(*arguments).err
    assert "row 302" in cli(*arguments, "--overwrite").err
    assert (tmp_path / "out.csv").read_text() == "mine"
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    "stdin",
    [b"nasi\r\nbuku, lori\r\n", b'id,text\n1,nasi\n2,"buku, lori"\n', b'{"text": "nasi"}\n{"text": "buku, lori"}'],
)
def test_standard_input(tiny, cli, stdin):
    outcome = cli("run", tiny("word-vectors"), "--json", stdin=stdin)
    assert [json.loads(line)["text"] for line in outcome.out.splitlines()] == ["nasi", "buku, lori"]
