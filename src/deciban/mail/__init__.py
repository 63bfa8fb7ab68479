"""A filter that is taught message by message, and its server for mail systems."""
