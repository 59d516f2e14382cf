"""torch's own words for its autograd errors."""

FREED = "Trying to backward through the graph a second time"
MODIFIED = (
    "one of the variables needed for gradient computation has been modified by an inplace operation"
)
LEAF_WRITE = "a leaf Variable that requires grad is being used in an in-place operation"
# torch opens this one with the output's number and the op's name.
SPLIT_WRITE = "is a view and is being modified inplace"
NUMPY = "Can't call numpy() on Tensor that requires grad"
NON_LEAF = "can't optimize a non-leaf Tensor"
FLAG_OF_NON_LEAF = "you can only change requires_grad flags of leaf variables"
NO_GRAPH = "element 0 of tensors does not require grad and does not have a grad_fn"
LEGACY_FUNCTION = "Legacy autograd function with non-static forward method is deprecated"
# torch opens these two with the function's name.
GRADIENT_COUNT = "returned an incorrect number of gradients"
GRADIENT_FOR_OPTION = "returned a gradient different than None at position"
