"""Input size limits, which reject a file before it can exhaust memory."""

from nidaug.errors import InputError

MAX_LINE_BYTES = 4 << 20
MAX_COLUMNS = 5000
MAX_COMPRESSION_RATIO = 200
_RATIO_EXEMPT_BYTES = 64 << 20


def validate_line_length(file_name: str, byte_count: int) -> None:
    if byte_count > MAX_LINE_BYTES:
        raise InputError(f"{file_name} has a line of over {MAX_LINE_BYTES >> 20} MB, the limit.")


def validate_column_count(file_name: str, column_count: int) -> None:
    if column_count > MAX_COLUMNS:
        raise InputError(f"{file_name} has {column_count:,} columns. The limit is {MAX_COLUMNS:,}.")


def validate_compression_ratio(file_name: str, expanded_bytes: int, stored_bytes: int) -> None:
    if expanded_bytes > max(_RATIO_EXEMPT_BYTES, MAX_COMPRESSION_RATIO * stored_bytes):
        raise InputError(
            f"{file_name} expands to over {MAX_COMPRESSION_RATIO} times its compressed size, the "
            "limit. If the file is valid, decompress it first."
        )
