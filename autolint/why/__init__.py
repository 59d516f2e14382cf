"""`--why`: from an error or a symptom back to the finding that causes it."""
