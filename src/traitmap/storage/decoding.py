"""Decode the bytes of a user's text file."""

from traitmap.errors import InputError

# cp1250 is absent because chardet confuses it with cp1252.
_ENCODINGS = [
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"),
    *("cp1252", "cp1251", "cp932", "gb18030"),
]


def detect_encoding(raw: bytes, name: str) -> str:
    """Return the name of a codec that decodes a whole file.

    Args:
        raw: The file's content.
        name: The file's name, for the error message.

    Raises:
        InputError: The content is not text in a supported encoding.
    """
    import chardet

    encoding = chardet.detect(
        raw,
        max_bytes=max(len(raw), 1),
        include_encodings=_ENCODINGS,
        compat_names=False,
        no_match_encoding=None,
    )["encoding"]
    if encoding is None:
        raise InputError(f"{name} is not text in a supported encoding. Save it as UTF-8.")
    return "utf-8" if encoding == "ascii" else encoding


def decode_text(raw: bytes, name: str) -> tuple[str, str | None]:
    """Return a file's text, and its encoding unless that is Unicode.

    Args:
        raw: The file's content.
        name: The file's name, for the error message.

    Raises:
        InputError: The content is not text in a supported encoding.
    """
    encoding = detect_encoding(raw, name)
    try:
        return raw.decode(encoding), None if encoding.startswith("utf") else encoding
    except UnicodeError as error:
        raise InputError(f"{name} is not valid {encoding}. Save it as UTF-8.") from error
