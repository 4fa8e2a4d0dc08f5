import pytest

from capbench import InputError
from capbench.loadtest.measurements import read_load_test

HEADER = "gpu,users,tps\n"
ROWS = "café,1,40.5\ncafé,4,81\nbig,1,50\nbig,1024,1340.25\n"
PLAIN = HEADER + ROWS
GERMAN = PLAIN.replace(",", ";").replace(".", ",")
ARMS = {"big": {1: [50], 1024: [1340.25]}, "café": {1: [40.5], 4: [81]}}


@pytest.fixture
def read(tmp_path):
    def read(content, arm_columns=("gpu",), **options):
        path = tmp_path / "t.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_load_test(path, arm_columns, "users", "tps", **options)

    return read


SAVED = {
    "plain": PLAIN,
    "semicolons": PLAIN.replace(",", ";"),
    "tabs": PLAIN.replace(",", "\t"),
    "decimal commas": GERMAN,
    "quoted decimal commas": PLAIN.replace("40.5", '"40,5"').replace("1340.25", '"1340,25"'),
    "thousands commas": PLAIN.replace("1024", '"1,024"').replace("1340.25", '"1,340.25"'),
    "thousands points": GERMAN.replace("1024", "1.024").replace("1340", "1.340"),
    "thousands spaces": GERMAN.replace("1340", "1\u202f340"),
    "other numerals": PLAIN.replace("81", "８１").replace(",4,", ",4.0,").replace(",50", ",5e1"),
    "byte-order mark": PLAIN.encode("utf-8-sig"),
    "utf-16": PLAIN.replace(",", "\t").encode("utf-16"),
    "windows": GERMAN.replace("\n", "\r\n").encode("cp1252"),
    "title": "sep=;\nLoad test, gpu, May;;\n\n" + GERMAN,
    "empty rows and columns": "\n" + PLAIN.replace("\n", ",\n,,,\n\n"),
    "letter case": "GPU,Users,TPS\n" + ROWS,
    "spaces": PLAIN.replace(",", " ,\u00a0").replace("big", ' "big"'),
    "order": HEADER + "\n".join(reversed(ROWS.splitlines())),
    "two headers": PLAIN.replace("big,1,", HEADER + "big,1,"),
    "no plays": PLAIN + "big,0,0\n",
    "colour codes": PLAIN.replace("big", "\x1b[32mbig\x1b[0m", 1),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(read, form):
    test = read(SAVED[form])
    assert list(test.arms.items()) == list(ARMS.items())
    assert test.warnings == []


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        (PLAIN + "Total,1030,1511.75\n", "t.csv:6: left out"),
        (PLAIN + "Measured in May\n", "t.csv:6: left out"),
        (HEADER + ",count,1/s\n" + ROWS, "t.csv:2: left out"),
        (PLAIN + "idle,0,0\n", "never measured with a play: 'idle'"),
    ],
)
def test_rows_that_are_left_out_are_named(read, content, warning):
    test = read(content)
    assert test.arms == ARMS
    assert [warning in text for text in test.warnings] == [True]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PLAIN + "big,2,n/a\n", "t.csv:6: column 'tps': 'n/a' is not a number"),
        (PLAIN + "big,2,nan\n", "t.csv:6: column 'tps': 'nan' is not a number"),
        (PLAIN + "big,2,1e999\n", "t.csv:6: column 'tps': '1e999' is not within"),
        (PLAIN + "big,2\n", "t.csv:6: column 'tps': is empty"),
        (PLAIN + ",2,3\n", "t.csv:6: column 'gpu': is empty"),
        (PLAIN + "big,2.5,3\n", "t.csv:6: column 'users': '2.5' is not a whole number"),
        (PLAIN + "big,-2,3\n", "t.csv:6: column 'users': '-2' is not a whole number"),
        (PLAIN + "big,0,3\n", "t.csv:6: column 'tps': is '3' at no plays"),
        (PLAIN + "big,2,60,5\n", "t.csv:6: the cell '5' has no name in the header"),
        ("gpu,users,tps,note\na,1,1,340,\n", "t.csv:2: column 'tps': .* '1,340' may be one number"),
        (GERMAN + "big;2;60.5\n", "t.csv:6: column 'tps': '60.5' has another decimal mark"),
        ("gpu;users;tps\na;1;850\na;2;1.234\n", "t.csv:3: column 'tps': '1.234' is 1.234 with"),
        ("gpu;users;tps\na;1;850\na;2;1,234\n", "t.csv:3: column 'tps': '1,234' is 1234 with"),
        ('gpu,users,tps,note\na,1,5,"oops\na,2,9,\n', "t.csv:2: .* Is a quote left open"),
        ("gpu,user,tps\n" + ROWS, "has no column 'users'. Did you mean 'user'"),
        ("gpu,users,tps,tps\na,1,2,3\n", "columns 3 and 4 are both named 'tps'"),
        (HEADER, "has no row"),
        ("", "is empty"),
        (b"PK\x03\x04\x14\x00", "Save or export the table as CSV"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.parametrize(
    ("content", "decimal", "reward"),
    [
        ("gpu;users;tps\na;2;1.234\n", "point", 1.234),
        ("gpu;users;tps\na;2;1.234\n", "comma", 1234),
        ("gpu;users;tps\na;2;1,234\n", None, 1.234),
        ("gpu;users;tps\na;1;7,5\na;2;1.234\n", None, 1234),
        ("gpu,users,tps\na,1,7\na,2,1.234\n", None, 1.234),
    ],
)
def test_the_decimal_mark_comes_from_the_flag_the_other_cells_or_the_delimiter(
    read, content, decimal, reward
):
    assert read(content, decimal=decimal).arms["a"][2] == [reward]


def test_names_in_another_letter_case_are_one_arm(read):
    test = read(HEADER + "a100,1,5\nA100,2,9\nA100,4,12\nA20,1,3\n")
    assert list(test.arms.items()) == [("A20", {1: [3]}), ("A100", {1: [5], 2: [9], 4: [12]})]
    assert test.warnings == ["taken for one name: 'A100', 'a100'"]


MODELS = "model,gpu,users,tps\n7b,a,1,9\n7b,b,1,8\n13b,a,1,5\n13b,b,1,4\n"


def test_arm_columns_are_joined(read):
    assert list(read(MODELS, ["model", "gpu"]).arms) == ["7b / a", "7b / b", "13b / a", "13b / b"]
    with pytest.raises(InputError, match="two arms would be named 'x / y / z'"):
        read("model,gpu,users,tps\nx / y,z,1,1\nx,y / z,1,2\n", ["model", "gpu"])


def test_where_takes_any_value_of_a_column_and_all_columns(read):
    assert read(MODELS + "1b,a,1,n/a\n", where=["Model = 7B"]).arms == {
        "a": {1: [9]},
        "b": {1: [8]},
    }
    both = read(MODELS, where=["model=7b", "model=13b", "gpu=b", "users=1.0"])
    assert both.arms == {"b": {1: [4, 8]}}


def test_where_says_what_it_cannot_find(read):
    with pytest.raises(
        InputError, match=r"no row has '70b' in column 'model'\. It holds '7b', '13b'"
    ):
        read(MODELS, where=["model=70b"])
    with pytest.raises(InputError, match="write COLUMN=VALUE"):
        read(MODELS, where=["model"])
    (warning,) = read(MODELS + ",b,2,12\n", where=["model=13b"]).warnings
    assert "t.csv:6: column 'model': is empty" in warning


def test_a_forgotten_column_is_not_silently_taken_for_repeats(read):
    (warning,) = read(MODELS).warnings
    assert "rows that differ in 'model' are averaged" in warning
