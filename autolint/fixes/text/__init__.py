"""Changes to source text, which know the layout of a file and nothing of autograd."""
