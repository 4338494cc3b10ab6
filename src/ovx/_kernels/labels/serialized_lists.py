"""Rejection of a string such as "['a', 'b']", with instructions for parsing it."""

import re
import reprlib

_QUOTED = r"""[bu]?'(?:[^'\\]|\\.)*+' | "(?:[^"\\]|\\.)*+" """
_ITEM = rf"""(?> {_QUOTED} | np\.\w+\([^)]*\) | -?[\d.]+(?:e[-+]?\d+)?
    | nan | None | null | <NA> | True | False )"""
# A collection in Python, NumPy or JSON notation. "[draft]" and "(1999)" are labels.
_SERIALIZED_LIST = re.compile(
    rf"""
      \[ \s* (?: {_ITEM} [,\s]* )*+ \]
    | \{{ \s* (?: {_ITEM} [,\s]* )*+ \}}
    | \( \s* (?: {_ITEM} , [,\s]* (?: {_ITEM} [,\s]* )*+ )? \)
    | \[ [^][,]*+ , [^][]*+ \]
    """,
    re.VERBOSE,
)
_PYTHON_PARSER = "`column.map(ast.literal_eval, na_action='ignore')`"
_JSON_PARSER = "`column.map(json.loads, na_action='ignore')`"
_NUMPY_PARSER = "`column.str.strip('[]').map(shlex.split, na_action='ignore')`"


def _get_parsing_hint(text: str) -> str:
    # With each quoted string replaced by 0, the remainder identifies the notation.
    remainder = re.sub(_QUOTED, "0", text[1:-1], flags=re.VERBOSE)
    words = set(re.findall(r"(?<![\d.])[^\W\d]+", remainder))
    is_json = text[0] == "[" and bool(re.search(r'^\[\s*"|\bnull\b', text))
    if words & {"np", "nan", "NA"}:
        return (
            "Its items cannot be parsed: save the lists again as "
            "`column.str.join('|')`, and pass sep='|'."
        )
    if text[0] == "{" and not re.match(r"\{\s*'", text):  # a PostgreSQL array
        return "Use `column.str.strip('{}').str.replace('\"', '')`, and sep=','."
    if words - {"None", "null", "True", "False"}:
        return "Use `column.str.strip('[]')`, and sep=','."
    if "," in remainder or text[0] != "[":
        is_json = is_json and not re.search(r",\s*'", text)
        return f"Parse the column with {_JSON_PARSER if is_json else _PYTHON_PARSER}."
    if len(remainder.split()) > 1:
        return f"It is in NumPy's notation. Parse the column with {_NUMPY_PARSER}."
    # Python's parser would concatenate NumPy's ['a' 'b'] into the single label "ab".
    return (
        "If longer lists are comma-separated, parse the column with "
        f"{_JSON_PARSER if is_json else _PYTHON_PARSER}; if they are space-separated, "
        f"with {_NUMPY_PARSER}."
    )


def reject_serialized_list(text: str) -> None:
    """Raise ValueError if `text` is the string representation of a collection."""
    if _SERIALIZED_LIST.fullmatch(text.strip()):
        raise ValueError(
            f"The value {reprlib.repr(text)} is a list written as a string, as in a "
            f"CSV file. {_get_parsing_hint(text.strip())}"
        )
