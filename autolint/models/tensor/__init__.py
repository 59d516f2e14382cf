"""Tensors: their ops, gradients, grad mode, and the ways out of the graph."""
