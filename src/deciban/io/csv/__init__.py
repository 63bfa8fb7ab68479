"""Tables as people type them: CSV and TSV, and the layout that workbooks share."""
