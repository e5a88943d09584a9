import pytest

from hybridray.errors import Invalid
from hybridray.language.definitions import parse_script
from hybridray.language.statements import CreateDataType, CreateFeatureType


def test_a_script_is_statements_in_any_case_with_comments():
    script = """
        CREATE FeatureType Video Blob STORE large;  -- a comment; with a semicolon
        create featuretype Age Integer;;
        CREATE DataType `my-pages` MIXIN File, 写真 (key String, store Age, `2nd` URL) KEY (key, store);
        CREATE DataType bare
    """
    features = [("key", "String"), ("store", "Age"), ("2nd", "URL")]
    assert parse_script(script) == [
        CreateFeatureType("Video", "Blob", "large"),
        CreateFeatureType("Age", "Integer", None),
        CreateDataType("my-pages", ["File", "写真"], features, ["key", "store"]),
        CreateDataType("bare", [], [], []),
    ]
    assert parse_script(" -- nothing") == []


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("CREATE DataType a\n\t(x URL y)", "line 2, column 9: unexpected 'y'\n (x URL y)\n        ^"),
        ("CREATE DataType a (x\n", "line 1, column 21: the text ends too early"),
        ("CREATE DataType `a", "line 1, column 17: this quote is never closed"),
        (
            "CREATE DataType a-b",
            "line 1, column 18: unexpected '-'; a name that holds one goes in `backticks`",
        ),
        ("CREATE DataTypes", "line 1, column 8: unexpected 'DataTypes'"),
        ("CREATE \x1b[2J", "line 1, column 8: unexpected '\\x1b'\nCREATE \\x1b[2J\n       ^"),
    ],
)
def test_a_mistake_is_shown_at_its_line_and_column(text, message):
    with pytest.raises(Invalid) as caught:
        parse_script(text)
    assert str(caught.value).startswith(message)
