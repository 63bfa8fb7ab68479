"""SQLite, DuckDB and PostgreSQL: rows from a table or a query, and answers into a table."""
