"""The one way from rows to answers, and the views of those answers."""
