"""Table input and output: file discovery, format detection, parsing and writing."""
