"""A table as people save it gives the clean table, or a message that names the cause."""

import csv
import unicodedata
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pandas.testing import assert_frame_equal

from ipbook import read_table
from ipbook.data import checks, load, tables

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

CLEAN = """âge,weight,région,class
34,71.5,NA,well
51,-1064.25,"Europe, west",ill
28,,None,well
"""
INPUTS = pd.DataFrame(
    {
        "âge": [34, 51, 28],
        "weight": [71.5, -1064.25, np.nan],
        "région": ["NA", "Europe, west", "None"],
    }
)
LABELS = ["well", "ill", "well"]
SEMICOLONS = "âge;weight;région;class\n34;71,5;NA;well\n51;-1064,25;Europe, west;ill\n28;;None;well"
AS_SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": SEMICOLONS,
    "points between thousands": SEMICOLONS.replace("1064", "1.064"),
    "spaces between thousands": SEMICOLONS.replace("1064", "1\u202f064"),
    "commas between thousands": CLEAN.replace("-1064.25", '"-1,064.25"'),
    "tabs": SEMICOLONS.replace(";", "\t"),
    "bars": SEMICOLONS.replace(";", "|"),
    "byte-order mark": "\ufeff" + CLEAN,
    "Windows line ends": CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "empty rows": "\n,,,\n" + CLEAN.replace("\n", "\n\n,,,\n  \n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "title": "Patients; a survey, by class\n\n" + CLEAN,
    "padded title": "Patients, by class;;;\n;;;\n" + SEMICOLONS,
    "title that names the target": "Target:,class\n" + CLEAN,
    "separator line": "sep=;\n" + SEMICOLONS,
    "stray spaces": SEMICOLONS.replace(";", " ;\u00a0 "),
    "spaces before quotes": CLEAN.replace(',"', ', "'),
    "target in capitals": CLEAN.replace("class", "CLASS"),
    "repeated header": CLEAN.replace("28,", "âge,weight,région,class\n28,"),
    "NA among numbers": CLEAN.replace(",,", ",NA,"),
    "spreadsheet error": CLEAN.replace(",,", ",#DIV/0!,"),
    "accountant's minus": CLEAN.replace("-1064.25", "($1064.25)").replace("71.5", "$71.50"),
    "typographic minus": CLEAN.replace("-", "−"),
    "exponents": CLEAN.replace("71.5", "7.15E+01"),
}


@pytest.fixture
def read(tmp_path):
    def read(text, target="class", saved_as="utf-8", **options):
        (tmp_path / "table.csv").write_bytes(text.encode(saved_as))
        return read_table(tmp_path / "table.csv", target, **options)

    return read


@pytest.mark.parametrize("form", AS_SAVED)
def test_every_way_of_saving_gives_the_clean_table(read, form):
    X, y = read(AS_SAVED[form])
    assert_frame_equal(X, INPUTS)
    assert y.tolist() == LABELS


@pytest.mark.parametrize(
    "row", ["Total,-992.75,,", "years,kg,,", "Source: a survey", "9,9,x,?", "9,9,x,NA"]
)
def test_rows_without_a_label_are_dropped_with_a_warning(read, row):
    with pytest.warns(UserWarning, match="Dropped 1 of 4 rows"):
        X, y = read(CLEAN + row)
    assert_frame_equal(X, INPUTS)
    assert y.tolist() == LABELS


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
@pytest.mark.parametrize("word", ["Genève", "Zürich", "£ 5 – 10", "ÉÈÀ", "€€", "a§¶¤¦", "naïve’s"])
def test_the_usual_encodings_need_no_option(read, encoding, word):
    for end in ("", "\n"):
        X, _ = read(f"town,class\n{word},a\nx,b{end}", saved_as=encoding)
        assert X["town"].tolist() == [word, "x"]
    assert read(f"town,class\n{word},a", saved_as=encoding, encoding=encoding)[0]["town"][0] == word


def test_one_accent_late_in_a_long_file_is_read(read):
    for encoding in ("utf-8", "cp1252"):
        X, _ = read("town,class\n" + "Bern,a\n" * 9000 + "Genève,b", saved_as=encoding)
        assert X["town"].iloc[-1] == "Genève"


@pytest.mark.parametrize(("word", "encoding"), [("東京", "shift_jis"), ("Москва", "cp1251")])
def test_another_encoding_can_be_named(read, word, encoding):
    text = f"town,class\n{word},a"
    assert read(text, saved_as=encoding, encoding=encoding)[0]["town"][0] == word
    assert read(text)[0]["town"][0] == word
    with pytest.raises(ValueError, match="cannot be read as text in utf-8"):
        read(text, saved_as=encoding, encoding="utf-8")


def test_a_zip_holds_one_table_and_is_limited_by_what_it_unpacks_to(tmp_path, monkeypatch):
    with ZipFile(tmp_path / "t.zip", "w", ZIP_DEFLATED) as archive:
        archive.writestr("__MACOSX/data/._t.csv", "clutter")
        archive.writestr("data/t.csv", CLEAN + "\n" * 5000)
    assert_frame_equal(load(tmp_path / "t.zip", "class").X, INPUTS)
    monkeypatch.setattr(tables, "MAX_TEXT_BYTES", 4000)
    with pytest.raises(ValueError, match="limit"):
        load(tmp_path / "t.zip", "class")
    with ZipFile(tmp_path / "t.zip", "a") as archive:
        archive.writestr("other.csv", CLEAN)
    with pytest.raises(ValueError, match="other.csv.*not one text table"):
        load(tmp_path / "t.zip", "class")


def test_a_workbook_is_read_from_the_sheet_that_has_the_target(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as book:
        pd.DataFrame({"Notes": ["none"]}).to_excel(book, sheet_name="About")
        INPUTS.assign(Class=LABELS).to_excel(book, index=False, startrow=2, startcol=1)
    for decimal in (None, ","):
        X, y = read_table(tmp_path / "t.xlsx", "class", decimal=decimal)
        assert_frame_equal(X, INPUTS)
        assert y.tolist() == LABELS


def test_parquet_keeps_types_and_a_named_index(tmp_path):
    INPUTS.assign(Class=LABELS).set_index("âge").to_parquet(tmp_path / "t.PARQUET")
    X, y, test = load(tmp_path / "t.PARQUET", "class")
    assert_frame_equal(X, INPUTS)
    assert (y.tolist(), test) == (LABELS, None)


@pytest.mark.parametrize(
    ("written", "values"),
    [
        ("None 1 2", ["None", "1", "2"]),
        ("NA None null", ["NA", "None", "null"]),
        ("007 7 07", ["007", "7", "07"]),
        ("9007199254740993 9007199254740992", ["9007199254740993", "9007199254740992"]),
        ("TRUE false True", [True, False, True]),
        ("5% 12.5%", [5, 12.5]),
        ("1.250 2.500", [1.25, 2.5]),
        ('"1,250" 980', [1250, 980]),
        ("$5 €5", ["$5", "€5"]),
        ("1.2.10 3.1.12", ["1.2.10", "3.1.12"]),
        ("10-19 20-29", ["10-19", "20-29"]),
        ("May June", ["May", "June"]),
        ("a A b", ["a", "A", "b"]),
        ("=1+1 <script> $x$", ["=1+1", "<script>", "$x$"]),
    ],
)
def test_values_keep_their_meaning(read, written, values):
    X, _ = read("x,class\n" + "".join(f"{cell},a\n" for cell in written.split()))
    assert X["x"].tolist() == values


@pytest.mark.parametrize(
    "written",
    ["1.1 1.10", "1.10 1.20", "$5 €5", "$5 $6", "1 1- 2", "1 1.0", "1 01", "+1 -1", "1e3 2e3"]
    + ["5% 10%", "0 -0", "(1) (2)", "None Mild", "Na K", "2024-01-02 01/02/2024", "inf 1"],
)
def test_labels_are_never_rewritten(read, written):
    assert (
        read("x,class\n" + "".join(f"1,{c}\n" for c in written.split()))[1].tolist()
        == written.split()
    )


@pytest.mark.parametrize("labels", [[-1, 0, 10], [0.5, 1.0], [True, False]])
def test_plain_numbers_and_truth_values_are_labels_of_their_own_type(read, labels):
    _, y = read("x,class\n" + "".join(f"1,{label}\n" for label in labels))
    assert list(map(repr, y.tolist())) == list(map(repr, labels))


def test_a_name_may_run_over_two_lines(read):
    X, y = read('Survey\nage,"weight\n(kg)",class\n1,2,x')
    assert (X.to_dict("list"), y.tolist()) == ({"age": [1], "weight (kg)": [2]}, ["x"])


def test_numbered_labels_stay_whole_when_some_are_missing(read):
    with pytest.warns(UserWarning, match="Dropped 2 of 4"):
        _, y = read("x,class\n1,0\n2,NA\n3,\n4,1")
    assert (y.tolist(), y.dtype) == ([0, 1], np.int64)


def test_a_doubtful_mark_is_settled_by_another_column_or_by_the_user(read):
    doubtful = "a;class\n1.250;x\n980;y"
    with pytest.raises(ValueError, match="'a', '1.250'.*decimal="):
        read(doubtful)
    assert read(doubtful, decimal=".")[0]["a"].tolist() == [1.25, 980]
    assert read(doubtful, decimal=",")[0]["a"].tolist() == [1250, 980]
    assert read("a;b;class\n1.250;0,5;x\n980;1;y")[0]["a"].tolist() == [1250, 980]


@pytest.mark.parametrize(
    ("written", "times"),
    [
        ("13/01/2024|02/03/2024|NA", "2024-01-13|2024-03-02|NaT"),
        ("1/13/24|2/3/24", "2024-01-13|2024-02-03"),
        ("01/01/2024|02/02/2024", "2024-01-01|2024-02-02"),
        ("13.01.45|13.01.75|13.01.05", "1945-01-13|1975-01-13|2005-01-13"),
        ("31JAN2024|1st of Sept 2024|Friday, March 1, 2024", "2024-01-31|2024-09-01|2024-03-01"),
        ("Jan-24|March 2023|2022-11|7/2021", "2024-01-01|2023-03-01|2022-11-01|2021-07-01"),
        ("2024Q1|Q3 2023", "2024-01-01|2023-07-01"),
        ("5 Jan 2024, 3:04 a.m.|2024-01-05 3 PM UTC+2", "2024-01-05T03:04|2024-01-05T13"),
        ("Fri Jan 05 2024 09:00:00 GMT+0100 (Central European Time)", "2024-01-05T08"),
        ("2024年1月31日|20240201T00:00", "2024-01-31|2024-02-01"),
        ("9999-12-31|0001-01-01|31/12/9999", "9999-12-31|0001-01-01|9999-12-31"),
        ("2024-01-01T01:00+02:00|2024-01-01T00:00Z", "2023-12-31T23:00|2024-01-01"),
        ("1/13/2024 1:05 PM EST|Sat Jan 13 09:00:00 UTC 2024", "2024-01-13T18:05|2024-01-13T09"),
    ],
)
def test_dates_are_read_in_their_common_spellings(read, written, times):
    X, _ = read("day;class\n" + "".join(f"{cell};a\n" for cell in written.split("|")))
    np.testing.assert_array_equal(X["day"], np.array(times.split("|"), "datetime64[us]"))


def test_day_against_month_is_never_guessed(read):
    doubtful = "day,class\n01/02/2024,x\n03/04/2024,y"
    with pytest.raises(ValueError, match="'day'.*'01/02/2024'.*dayfirst="):
        read(doubtful)
    assert read(doubtful, dayfirst=True)[0]["day"].dt.month.tolist() == [2, 4]
    assert read(doubtful, dayfirst=False)[0]["day"].dt.month.tolist() == [1, 3]
    with pytest.raises(ValueError, match="'13/01/2024' has the day first and '01/13/2024'"):
        read("day,class\n13/01/2024,x\n01/13/2024,y")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("x,class\n1.5,a\n2.5,a\n3.5,b\nabout 4,b", "'x' is mostly numbers.*'about 4'"),
        ("x,class\n1,ill\n2,Ill", "both 'ill' and 'Ill'"),
    ],
)
def test_likely_slips_are_pointed_out(read, text, message):
    with pytest.warns(UserWarning, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("a,class\n", "needs rows with a label"),
        ("class\nx\ny", "at least one other column"),
        ("Title\na;b;kind\n1;2;x", r"no column named 'class'.*\['a', 'b', 'kind'\]"),
        ("1,2,x\n3,4,y", "add a header row"),
        ("a,Class,CLASS\n1,2,3", "several columns named 'class'"),
        ("a,a,class\n1,2,x", "several columns named 'a'"),
        ("Title\na,b,class\n1,2,x\n1,5,2,y", "Line 4 .* 4 values, not 3"),
        ("a,b,class\n1,2,x\n\n1,y", "Line 4 .* 2 values, not 3"),
        ('a,b,class\n1,"2,x\n3,4,y\n', "Line 2 .*quotation mark"),
        ('a,b,class\n1,2,"x\n3,4,y\n', "Line 2 .*quotation mark"),
    ],
)
def test_a_broken_table_gets_a_message_that_names_the_cause(read, text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("name", "message"),
    [("t.xlsx", "workbook"), ("t.parquet", "Parquet"), ("t.csv.gz", "gzip"), ("t.tar", "Unpack")],
)
def test_other_kinds_of_file_are_named(tmp_path, name, message):
    (tmp_path / name).write_text(CLEAN, encoding="utf-8")
    with pytest.raises(ValueError, match=message):
        load(tmp_path / name, "class")


def test_a_missing_file_or_target_is_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="mnsit.*mnist-sample"):
        load("mnsit")
    (tmp_path / "t.csv").write_text(CLEAN, encoding="utf-8")
    with pytest.raises(ValueError, match="No target is given.*'class'"):
        load(tmp_path / "t.csv")


@pytest.mark.parametrize(
    ("module", "limit"),
    [(checks, "MAX_CELLS"), (checks, "MAX_COLUMNS"), (tables, "MAX_TEXT_BYTES")],
)
def test_a_table_over_a_limit_is_refused(read, monkeypatch, module, limit):
    monkeypatch.setattr(module, limit, 3)
    with pytest.raises(ValueError, match="limit"):
        read(CLEAN)


WORDS = st.text("xyz,;|\"'", max_size=6).map(lambda text: "x" + text)
ROWS = st.tuples(st.floats(allow_nan=False, allow_infinity=False), WORDS, WORDS)


@given(st.lists(ROWS, min_size=1, max_size=6), st.sampled_from(",;\t|"), st.sampled_from(".,"))
def test_what_the_csv_module_writes_is_read_back(tmp_path_factory, rows, separator, decimal):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    written = [(repr(number).replace(".", decimal), *words) for number, *words in rows]
    with path.open("w", newline="") as file:
        csv.writer(file, delimiter=separator).writerows([("n", "word", "class"), *written])
    X, y = read_table(path, "class", decimal=decimal)
    assert list(zip(X["n"], X["word"], y)) == rows


def test_text_in_parquet_stays_as_it_is(tmp_path):
    table = pd.DataFrame({" code ": ["1", "2 ", None], "class": ["?", "NA", " é"]})
    table.to_parquet(tmp_path / "t.parq")
    X, y = read_table(tmp_path / "t.parq", "class")
    assert_frame_equal(pd.concat([X, y], axis=1), table)


def test_a_folder_of_parquet_parts_is_one_table(tmp_path):
    INPUTS.assign(label=LABELS).to_parquet(tmp_path / "t.parquet", partition_cols=["label"])
    X, y, _ = load(tmp_path / "t.parquet", "label")
    assert dict(zip(X["âge"], y)) == dict(zip(INPUTS["âge"], LABELS))
