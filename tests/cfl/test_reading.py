import gzip

import pytest

from sparse_ae_jax.cfl import Reader

DOCUMENTS = ["café, ice", "NA", "", 'two\n"lines"']
CSV = 'id,text\n1,"café, ice"\n2,NA\n3,\n4,"two\n""lines"""\n'
JSONL = "".join(f'{{"text": "{t}"}}\n' for t in ["café, ice", "NA", "", 'two\\n\\"lines\\"'])


def with_separator(separator):
    return CSV.replace(",", separator).replace(f"café{separator}", "café,")


@pytest.fixture
def read(tmp_path):
    def read(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return list(Reader(**options).read(tmp_path / name))

    return read


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", CSV),
        ("A.CSV", "\ufeff" + CSV.replace("\n", "\r\n").replace("text", " Text ")),
        ("a.csv", with_separator(";")),
        ("a.csv", "sep=;\n" + with_separator(";")),
        ("a.csv", "Reviews of the week\n\n" + CSV.replace("\n2,", "\n\n,\n2,") + "\n\n"),
        ("a.csv", "Exported on Monday,,\n" + CSV),
        ("a.csv", 'text\n"café, ice"\nNA\n""\n\n"two\n""lines"""'),
        ("a.csv", 'text\n"café, ice"\n   \nNA\n""\n"two\n""lines"""'),
        ("a.tsv", with_separator("\t")),
        ("a.csv.gz", gzip.compress(CSV.encode(), mtime=0)),
        ("a.jsonl", JSONL),
        ("a.json", "[\n" + ",\n".join(JSONL.splitlines()) + "\n]\n"),
        ("a.jsonl", "\ufeff" + JSONL.replace("}\n", "}\r\n\r\n").replace("text", "TEXT")),
        ("a.jsonl.gz", gzip.compress(JSONL.encode(), mtime=0)),
    ],
    ids=range(14),
)
def test_files_as_people_save_them_give_the_clean_documents(read, name, content):
    assert read(name, content) == DOCUMENTS


def test_lines_keep_their_rows(read):
    assert read("a.txt", "\ufeffone\r\n\r\nNA\u2028too\r\n") == ["one", "", "NA\u2028too"]
    assert read("a.txt", "one\ntwo\n", format="whole") == ["one\ntwo\n"]


def test_a_folder_gives_a_document_for_each_visible_file(tmp_path):
    (tmp_path / "b").mkdir()
    for name, text in {"b/1.txt": "x\ny", "a.txt": "", ".hidden": "no", "c.csv": "text\nz"}.items():
        (tmp_path / name).write_text(text)
    assert list(Reader().read(tmp_path)) == ["", "x\ny", "z"]


def test_a_row_that_reads_like_the_header_is_kept(read):
    assert read("a.csv", "text\nice\ntext\n") == ["ice", "text"]


@pytest.mark.parametrize(
    ("name", "content", "complaint", "options", "expected"),
    [
        ("a.csv", "title,body\nx,y\n", "'title', 'body'.*--column", {"column": "BODY"}, ["y"]),
        ("a.csv", "Monday, 9:00\nid,text\n1,y\n", "--column text", {"column": "text"}, ["y"]),
        ("a.csv", "Text,TEXT\nx,y\n", "several columns", {"column": "TEXT"}, ["y"]),
        ("a.csv", "id,kind,body\n1,text,y\n", "line 2 may be", {"column": "body"}, ["y"]),
        ("a.csv", "text\nice, tea\n", "line 2 .*--separator", {"separator": ";"}, ["ice, tea"]),
        ("a.tsv", 'text\tid\n"a" b\t1\n', "line 2 .*--no-quotes", {"quotes": False}, ['"a" b']),
        ("a.jsonl", '{"body": "y"}\n', "line 1: .*--column", {"column": "body"}, ["y"]),
        ("a.txt", "é".encode("cp1252"), "--encoding", {"encoding": "cp1252"}, ["é"]),
    ],
)
def test_a_doubtful_file_is_named_with_the_option_that_settles_it(
    read, name, content, complaint, options, expected
):
    with pytest.raises(ValueError, match=f"{name}.*{complaint}"):
        read(name, content)
    assert read(name, content, **options) == expected


@pytest.mark.parametrize(
    ("name", "content", "complaint"),
    [
        ("a.jsonl", '{"text": "a"}\n{"text": null}\n', "line 2 must give a string"),
        ("a.jsonl", '{"text": "a"\n', "line 1 is not valid JSON"),
        ("a.json", '[\n{"text": "a"},\n{"text": }\n]', "line 3 is not valid JSON"),
        ("a.csv", 'id,text\n1,"never closed\n2,b\n', "line 3 is not a row"),
        ("a.txt.gz", gzip.compress(b"ice tea" * 9, mtime=0)[:-9], "ended before"),
    ],
    ids=range(5),
)
def test_a_broken_file_is_named(read, name, content, complaint):
    with pytest.raises(ValueError, match=f"{name}.*{complaint}"):
        read(name, content)
