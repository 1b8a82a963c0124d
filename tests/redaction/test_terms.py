"""Tests of reading the user's term list."""

import pytest

from vpjax.errors import UsageError
from vpjax.redaction.terms import MAX_TERM_CHARACTERS, MAX_TERM_COUNT, read_terms

EXPECTED = ["Zoë O'Brien", "Acme Corp", "Area 51"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    "content",
    [
        "Zoë O'Brien\nAcme Corp\nArea 51\n",
        "Zoë O'Brien\r\n\r\n  Acme\u00a0Corp \r\nArea 51",
        "Zoë O'Brien\rAcme Corp\rArea 51\rAcme Corp",
        "Zoë O'Brien, Acme Corp,Area 51,",
        'sep=;\nName;Terms\n"Zoë O\'Brien";"Acme Corp"\n;;\nArea 51;\n',
        "Zoë O'Brien\tAcme Corp\tArea 51",
        "- Zoë O'Brien\n• “Acme Corp”\n3. Area 51\n---\n",
    ],
)
def test_list_gives_the_same_terms_however_it_is_saved(tmp_path, content, encoding):
    path = tmp_path / "terms.txt"
    path.write_bytes(content.encode(encoding))
    assert read_terms(path) == EXPECTED


def test_comma_separates_terms_except_between_thousands(tmp_path):
    path = tmp_path / "terms.csv"
    path.write_text('"Smith, John",10,000 Maniacs,4471,902')
    assert read_terms(path) == ["Smith", "John", "10,000 Maniacs", "4471", "902"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"\n , \n", "holds no terms"),
        (b"{\\rtf1\\ansi Acme}", "not plain text"),
        (b"PK\x03\x04\x00\x00", "not UTF-8"),
        ("Zoë".encode("cp1252"), "not UTF-8"),
        (b"a\n" + b"b" * (MAX_TERM_CHARACTERS + 1), "line 2 has a term of over"),
        ("\n".join(f"t{index}" for index in range(MAX_TERM_COUNT + 1)).encode(), "more than"),
    ],
    ids=["empty", "rtf", "zip", "cp1252", "long term", "many terms"],
)
def test_unusable_list_is_refused_by_name(tmp_path, content, message):
    path = tmp_path / "terms.txt"
    path.write_bytes(content)
    with pytest.raises(UsageError, match=rf"terms\.txt.*{message}"):
        read_terms(path)
