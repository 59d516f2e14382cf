"""The flake8 plugin, the language server, and the VS Code extension that starts it."""
