"""The general edits. Each leads from a place on the tape to the text that must change."""
