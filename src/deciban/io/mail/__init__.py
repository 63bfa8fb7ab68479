"""Mail messages and mbox files."""

IN_HEADER = b"deciban.in_header"  # A key of a field's metadata: the column is a header of mail.
