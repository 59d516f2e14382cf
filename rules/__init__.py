"""One folder a rule: its metadata, its check, its edits and its page."""
