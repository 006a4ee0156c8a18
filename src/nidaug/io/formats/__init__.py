"""File formats, one module each.

`recognises(head)` tests a file's first bytes, and `layout(source, options)` returns its metadata.
"""

from nidaug.io.formats import arff, delimited, feather, json_lines, parquet, zeek
from nidaug.io.limits import validate_column_count
from nidaug.io.metadata import FileMetadata, ReadOptions
from nidaug.io.sources import Source

_HEAD_BYTES = 1 << 16


def read_metadata(source: Source, options: ReadOptions) -> FileMetadata:
    """Detect the format of `source` from its content, and read its metadata with `options`."""
    head = next(source.iter_blocks(_HEAD_BYTES), b"")
    # The signatures are ASCII. Removing NUL bytes and the BOM exposes them in UTF-16 too.
    head = head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \r\n")
    matches = (
        module for module in (parquet, feather, zeek, json_lines, arff) if module.recognises(head)
    )
    metadata: FileMetadata = next(matches, delimited).layout(source, options)
    validate_column_count(source.name, len(metadata.names))
    return metadata
