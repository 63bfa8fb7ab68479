"""Mail messages and mbox files."""
