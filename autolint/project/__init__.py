"""The files of a project: which to check, and what their imports mean."""
