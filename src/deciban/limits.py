"""Sizes past which input is refused. docs/limits.md lists them."""

COLUMNS = 100_000
CLASSES = 20_000
VECTOR_LENGTH = 16_384
DECLARED_VALUES = 1_000_000  # Of one nominal attribute in an ARFF header.
ROW_BYTES = 64 << 20  # A line or row of a text file, a document, and so any cell in one.
MESSAGE_BYTES = 100 << 20
MIME_DEPTH = 50
MIME_PARTS = 10_000
HEADER_BYTES = 256 << 10  # All the headers of a message.
HTML_TAGS = 1_000_000  # In one part of a message.
HTML_NAMES = 3_000  # Different names of tags and attributes in one part.
UNPACKED_BYTES = 1 << 30  # Of a workbook, and of Parquet that is gzipped or piped.
SHEET_CELLS = 50_000_000
CATEGORY_COUNTS = 1 << 28  # Of CategoricalNB: classes × categories, over all columns.
EVALUATED_CLASSES = 5_000  # The confusion matrix has a cell for every two.
FOLDS = 1_000
REQUEST_BYTES = 16 << 20  # The body of a request to `serve`.
REQUEST_HEAD_BYTES = 64 << 10  # Its address and headers.
REQUEST_ROWS = 10_000
REQUEST_NESTING = 16
REQUEST_SECONDS = 30  # For all of it to arrive.
ANSWER_VALUES = 2_000_000  # The probabilities and reasons in one answer.
