"""From a cell, or an Arrow array of them, to values: numbers, dates and spellings."""
