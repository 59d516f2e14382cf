"""The methods of Tensor and the functions of torch, linalg, fft and special to probe.

A bare name stands for the method, the function, its twin in `special` and their in-place forms.
"""

from math import inf

import torch

from tools.probing.samples import (
    BATCH,
    BOTH,
    COMPLEX,
    DEFINITE,
    DOUBLE,
    MATRIX,
    SCALAR,
    STRIDED,
    VECTOR,
    Sample,
    family,
    index,
    mask,
    real,
)

EITHER = [MATRIX, 2]
SHAPES = [VECTOR, real(1, 3), BATCH]
LAYOUTS = [VECTOR, MATRIX, BATCH, STRIDED]
FLOATS = [MATRIX, DOUBLE, Sample((3, 3), torch.float16), Sample((3, 3), torch.bfloat16)]
INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8, torch.bool)
DIMS = [0, -1, (0, 1)]
NORMS = [0, 1, 2, 3, inf]
SEQUENCES = [[MATRIX], [MATRIX, MATRIX], [VECTOR, VECTOR]]

ELEMENTWISE = (
    family(
        """abs absolute neg negative positive exp exp2 expm1 log log2 log10 log1p sqrt rsqrt square
        reciprocal sin cos tan sinh cosh tanh asin acos atan asinh acosh atanh arcsin arccos arctan
        arcsinh arccosh arctanh sinc sigmoid expit relu selu erf erfc erfcx erfinv lgamma gammaln
        digamma psi i0 i0e i1 i1e ndtr ndtri log_ndtr entr deg2rad rad2deg floor ceil trunc fix frac
        sign sgn signbit isnan isinf isfinite isposinf isneginf isreal logical_not Tensor.zero
        Tensor.__pos__ Tensor.__neg__ Tensor.__abs__""",
        "input",
    ),
    family("round", "input * decimals"),
    family("logit", "input eps?", eps=[1e-6]),
    family("nan_to_num", "input nan? posinf? neginf?"),
    family("clone", "input * memory_format"),
    family("polygamma", "n input", n=[1]),
    family("mvlgamma multigammaln", "input p", p=[1]),
    family("angle conj conj_physical resolve_conj real", "input", input=[MATRIX, COMPLEX]),
    family("imag view_as_real", "input", input=[COMPLEX]),
    family("view_as_complex", "input", input=[real(3, 2)]),
    family("complex", "real imag", real=[MATRIX], imag=[MATRIX]),
    family("polar", "abs angle", abs=[MATRIX], angle=[MATRIX]),
    family("add sub subtract rsub", "input other * alpha", input=EITHER, other=EITHER, alpha=[2]),
    family("Tensor.add Tensor.sub", "input alpha other", alpha=[2]),
    family(
        "div divide",
        "input other * rounding_mode",
        input=EITHER,
        other=EITHER,
        rounding_mode=["floor", "trunc"],
    ),
    family(
        """mul multiply true_divide floor_divide remainder fmod xlogy xlog1py copysign eq ne lt le
        gt ge greater greater_equal less less_equal not_equal Tensor.__radd__ Tensor.__rmul__
        Tensor.__rsub__ Tensor.__rtruediv__ Tensor.__rpow__ Tensor.__rfloordiv__ Tensor.__rmod__""",
        "input other",
        input=EITHER,
        other=[MATRIX, 2, 1, 0.5],
    ),
    family(
        "pow float_power", "input exponent", input=[MATRIX, 2, 1], exponent=[*EITHER, 0, 1, 0.5]
    ),
    family(
        """maximum minimum max min fmax fmin atan2 arctan2 hypot logaddexp logaddexp2 logical_and
        logical_or logical_xor""",
        "input other",
    ),
    family(
        "bitwise_and bitwise_or bitwise_xor bitwise_left_shift bitwise_right_shift gcd lcm",
        "input other",
        input=[index(3), 1],
        other=[index(3), 1],
    ),
    family("bitwise_not", "input", input=[mask(3)]),
    family("ldexp heaviside nextafter igamma igammac special.zeta", "input other"),
    family("isclose allclose", "input other rtol? atol? equal_nan?"),
    family("torch.isin", "elements test_elements", elements=[VECTOR], test_elements=[VECTOR, 1]),
    family("clamp clip", "input min? max?", min=[0.2, MATRIX], max=[0.8, MATRIX]),
    family("clamp_min", "input min", min=[0.2, MATRIX]),
    family("clamp_max", "input max", max=[0.8, MATRIX]),
    family("lerp", "input end weight", end=[MATRIX], weight=[0.5, MATRIX]),
    family("addcmul addcdiv", "input tensor1 tensor2 * value", tensor1=[MATRIX], tensor2=[MATRIX]),
    family(
        "Tensor.addcmul Tensor.addcdiv",
        "input value tensor1 tensor2",
        value=[2],
        tensor1=[MATRIX],
        tensor2=[MATRIX],
    ),
    family(
        "torch.where",
        "condition input other",
        condition=[mask(3, 3)],
        input=[*EITHER, 0.5],
        other=EITHER,
    ),
    family("Tensor.where", "input condition other", condition=[mask(3, 3)], other=EITHER),
    family("torch.where", "condition", condition=[mask(3, 3)], many=True),
)

REDUCTIONS = (
    family("sum mean nansum nanmean prod", "input dim? keepdim? * dtype", input=SHAPES, dim=DIMS),
    family(
        "amax amin logsumexp all any argmax argmin count_nonzero",
        "input dim? keepdim?",
        input=SHAPES,
        dim=DIMS,
    ),
    family("max min median nanmedian", "input", input=SHAPES),
    family("max min median nanmedian", "input dim keepdim?", input=SHAPES),
    family("mode", "input dim? keepdim?"),
    family(
        "unique",
        "input sorted? return_inverse? return_counts? dim?",
        return_inverse=BOTH,
        return_counts=BOTH,
    ),
    family("aminmax", "input * dim keepdim"),
    family(
        "std var std_mean var_mean", "input dim? unbiased? keepdim? * correction", unbiased=[False]
    ),
    family("norm", "input p? dim? keepdim? * dtype", p=[*NORMS, "fro", "nuc"], dim=DIMS),
    family("dist", "input other p?", p=NORMS),
    family("renorm", "input p dim maxnorm", p=[1, 2], maxnorm=[1]),
    family("cumsum cumprod softmax log_softmax", "input dim dtype?", input=SHAPES),
    family("cummax cummin logcumsumexp", "input dim"),
    family("quantile nanquantile", "input q dim? keepdim? * interpolation", q=[0.5, SCALAR]),
    family("topk", "input k dim? largest? sorted?", k=[1, 3]),
    family("kthvalue", "input k dim? keepdim?", k=[1]),
    family("sort argsort", "input dim? descending? * stable"),
    family("trace msort argwhere corrcoef", "input"),
    family("cov", "input * correction"),
    family("diff", "input n? dim?", n=[0, 1, 2]),
    family("trapezoid trapz cumulative_trapezoid", "y x? * dim", y=[MATRIX], x=[MATRIX]),
    family("nonzero", "input * as_tuple", as_tuple=BOTH),
    family("histc", "input bins? min? max?"),
    family("torch.gradient", "input * spacing dim edge_order", many=True),
    family("bincount", "input weights? minlength?", input=[index(3)]),
    family("bucketize", "input boundaries * out_int32 right", boundaries=[VECTOR]),
    family(
        "searchsorted", "sorted_sequence input * out_int32 right side", sorted_sequence=[VECTOR]
    ),
)

SHAPING = (
    family("Tensor.view", "input size...", size=[(-1,), (3, 3)]),
    family("reshape", "input shape...", input=LAYOUTS, shape=[(-1,), (3, -1)]),
    family("expand broadcast_to", "input size...", size=[(3, 3), (2, 3, 3)]),
    family("repeat tile", "input repeats...", repeats=[(1, 1), (2, 1, 2)]),
    family("permute", "input dims...", dims=[(0, 1), (1, 0)]),
    family("flip", "input dims...", dims=[(0,), (0, 1)]),
    family("view_as expand_as", "input other"),
    family("reshape_as", "input other", input=[BATCH, STRIDED], other=[real(18)]),
    family(
        "flatten", "input start_dim? end_dim?", input=LAYOUTS, start_dim=[0, 1], end_dim=[1, -1]
    ),
    family("unflatten", "input dim sizes", sizes=[(3, 1)]),
    family("ravel", "input", input=LAYOUTS),
    family("atleast_1d atleast_2d atleast_3d", "input", input=[SCALAR, BATCH]),
    family("contiguous", "input * memory_format", input=LAYOUTS),
    family("t adjoint fliplr flipud", "input"),
    family("transpose swapaxes swapdims", "input dim0 dim1", dim0=[0], dim1=[0, 1]),
    family("movedim moveaxis", "input source destination", source=[0], destination=[0, 1]),
    family("squeeze", "input dim?", input=SHAPES),
    family("unsqueeze", "input dim"),
    family("narrow", "input dim start length", start=[0], length=[1, 3]),
    family("select", "input dim index", index=[0]),
    family("Tensor.unfold", "input dimension size step", dimension=[0], size=[2], step=[1]),
    family("as_strided", "input size stride storage_offset?", size=[(2, 2)], stride=[(1, 2)]),
    family("diagonal linalg.diagonal diag_embed", "input offset? dim1? dim2?"),
    family("diag diagflat tril triu", "input diagonal?", input=[VECTOR, MATRIX], diagonal=[1]),
    family("roll", "input shifts dims?", shifts=[0, 1], dims=[0]),
    family("rot90", "input k? dims?", k=[0, 1, 2]),
    family("repeat_interleave", "input repeats dim? * output_size", repeats=[1, 2, index(3)]),
    family("chunk", "input chunks dim?", chunks=[1, 3], many=True),
    family("split", "input split_size dim?", split_size=[1, 3, (1, 2)], many=True),
    family(
        "torch.split",
        "input split_size_or_sections dim?",
        split_size_or_sections=[1, (1, 2)],
        many=True,
    ),
    family("split_with_sizes", "input split_sizes dim?", split_sizes=[(1, 2)], many=True),
    family("tensor_split", "input sections dim?", sections=[3, (1,)], many=True),
    family("hsplit vsplit", "input sections", sections=[3], many=True),
    family("unbind", "input dim?", many=True),
    family("cat concat concatenate stack", "tensors dim?", tensors=SEQUENCES),
    family("hstack vstack dstack column_stack row_stack", "tensors", tensors=SEQUENCES),
    family("meshgrid", "*tensors * indexing", tensors=[[VECTOR, VECTOR]], many=True),
    family("broadcast_tensors", "*tensors", tensors=[[VECTOR, MATRIX], [VECTOR] * 2], many=True),
    family("block_diag cartesian_prod", "*tensors", tensors=[[VECTOR, VECTOR]]),
    family(
        "nn.utils.rnn.pad_sequence",
        "sequences batch_first? padding_value?",
        sequences=SEQUENCES,
        batch_first=[True],
    ),
)

CASTS = (
    family(
        "Tensor.float Tensor.double Tensor.half Tensor.bfloat16",
        "input * memory_format",
        input=FLOATS,
    ),
    family(
        "Tensor.long Tensor.int Tensor.short Tensor.char Tensor.byte Tensor.bool",
        "input",
        input=[MATRIX, *(Sample((3,), dtype) for dtype in INTEGERS)],
    ),
    # A move to another device copies as a cast does, so a cast stands in for it. The rows of
    # `to`, `type` and `type_as` hold for floating-point targets only.
    family(
        "Tensor.to",
        "input other? dtype? non_blocking? copy? * device memory_format",
        input=[MATRIX, DOUBLE],
        other=["cpu", torch.float32, MATRIX],
        dtype=[torch.float32],
        copy=[True],
    ),
    family("Tensor.type", "input"),
    family("Tensor.type", "input dtype non_blocking?", dtype=[torch.float32, torch.float64]),
    family("type_as", "input other", other=[MATRIX, DOUBLE]),
)

INDEXING = (
    family("gather", "input dim index * sparse_grad", index=[index(3, 3)]),
    family("index_select", "input dim index", index=[index(2)]),
    family(
        "put",
        "input index source accumulate?",
        index=[index(3)],
        source=[VECTOR],
        accumulate=[True],
    ),
    family("take", "input index", index=[index(2)]),
    family("take_along_dim", "input indices dim?", indices=[index(3, 3)]),
    family("masked_select", "input mask", mask=[mask(3, 3), mask(3)]),
    family("masked_fill", "input mask value", mask=[mask(3, 3), mask(3)], value=[0, SCALAR]),
    family("masked_scatter", "input mask source", mask=[mask(3, 3), mask(3)], source=[MATRIX]),
    family("scatter scatter_add", "input dim index src", index=[index(3, 3)], src=EITHER),
    family("scatter", "input dim index value", index=[index(3, 3)], value=[1]),
    family(
        "index_reduce",
        "input dim index source reduce * include_self",
        index=[index(3)],
        source=[MATRIX],
        reduce=["prod", "mean", "amax"],
    ),
    family(
        "scatter_reduce",
        "input dim index src reduce * include_self",
        index=[index(3, 3)],
        src=[MATRIX],
        reduce=["sum", "prod", "mean", "amax"],
    ),
    family(
        "index_add index_copy", "input dim index source * alpha", index=[index(3)], source=[MATRIX]
    ),
    family("index_fill", "input dim index value", index=[index(2)], value=[0, SCALAR]),
    family(
        "index_put",
        "input indices values accumulate?",
        indices=[[index(2)], [mask(3)]],
        values=[VECTOR],
        accumulate=[True],
    ),
    family("Tensor.copy", "input src non_blocking?", src=[MATRIX, VECTOR, DOUBLE, 2]),
    family("Tensor.to_dense", "input"),
    family("fill", "input value", value=[0, SCALAR]),
    family("fill_diagonal", "input fill_value wrap?", fill_value=[0]),
)

RANDOM = (
    family("bernoulli", "input p? * generator", p=[0.5]),
    family("poisson", "input generator?"),
    family("multinomial", "input num_samples replacement? * generator", num_samples=[1]),
    family("torch.normal", "mean std? * generator", mean=[MATRIX, 0.0], std=[MATRIX, 1.0]),
    family("Tensor.normal Tensor.log_normal", "input mean? std? * generator"),
    family("Tensor.uniform Tensor.random", "input from? to? * generator"),
    family("Tensor.exponential", "input lambd? * generator"),
    family("torch.dropout", "input p train", p=[0.0, 0.5], train=BOTH),
)

PRODUCTS = (
    family(
        "matmul linalg.matmul Tensor.__rmatmul__",
        "input other",
        {"input": [VECTOR, MATRIX], "other": [VECTOR, MATRIX]},
        {"input": [BATCH], "other": [VECTOR, MATRIX, BATCH]},
    ),
    family("mm", "input mat2", mat2=[MATRIX]),
    family("bmm", "input mat2", input=[BATCH], mat2=[BATCH]),
    family("mv", "input vec", vec=[VECTOR]),
    family("dot vdot inner kron", "input other", input=[VECTOR], other=[VECTOR]),
    family("outer ger", "input vec2", input=[VECTOR], vec2=[VECTOR]),
    family("cross linalg.cross linalg.vecdot", "input other dim?"),
    family("addmm", "input mat1 mat2 * beta alpha", mat1=[MATRIX], mat2=[MATRIX]),
    family("addmv", "input mat vec * beta alpha", input=[VECTOR], mat=[MATRIX], vec=[VECTOR]),
    family("addr", "input vec1 vec2 * beta alpha", vec1=[VECTOR], vec2=[VECTOR]),
    family("baddbmm addbmm", "input batch1 batch2 * beta alpha", batch1=[BATCH], batch2=[BATCH]),
    family(
        "tensordot",
        "a b dims?",
        a=[MATRIX, STRIDED],
        b=[MATRIX, Sample((3, 3, 2), "strided")],
        dims=[1, 2, ([1], [0]), ([2, 1], [1, 0])],
    ),
    family(
        "einsum",
        "equation *operands",
        {"equation": ["ij->ji", "ii", "ij->i"], "operands": [MATRIX]},
        {"equation": ["ij,jk->ik", "ij,ij->ij", "ij,ji"], "operands": [[MATRIX, MATRIX]]},
    ),
    family("linalg.multi_dot", "tensors", tensors=[[MATRIX] * 2, [MATRIX] * 3]),
    family(
        "cdist",
        "x1 x2 p? compute_mode?",
        x1=[MATRIX, real(30, 3)],
        x2=[MATRIX],
        p=[1, 2],
    ),
    family("pdist F.pdist", "input p?", p=[1]),
)

LINEAR_ALGEBRA = (
    family(
        """inverse det logdet slogdet matrix_exp pinverse cholesky_inverse linalg.inv linalg.det
        linalg.slogdet linalg.matrix_exp linalg.pinv linalg.svdvals linalg.eigvals linalg.eig
        linalg.matrix_rank linalg.qr linalg.cond""",
        "input",
        input=[DEFINITE],
    ),
    family("linalg.cholesky", "input * upper", input=[DEFINITE], upper=[True]),
    family("linalg.eigh linalg.eigvalsh", "input UPLO?", input=[DEFINITE]),
    family("linalg.svd", "input full_matrices?", full_matrices=BOTH),
    family("svd", "input some?", some=BOTH),
    family("matrix_power linalg.matrix_power", "input n", n=[0, 1, 2, 3]),
    family("linalg.solve cholesky_solve", "input other", input=[DEFINITE], other=[DEFINITE]),
    family("linalg.solve_triangular", "input other * upper left unitriangular", upper=BOTH),
    family("linalg.norm", "input ord? dim? keepdim? * dtype", ord=[*NORMS, "fro", "nuc"], dim=DIMS),
    family("linalg.vector_norm", "input ord? dim? keepdim? * dtype", input=SHAPES, ord=NORMS),
    family("linalg.matrix_norm", "input ord? dim? keepdim?", ord=[1, 2, "nuc"], dim=[(0, 1)]),
    family(
        "fft.fft fft.ifft fft.rfft fft.irfft fft.hfft fft.ihfft",
        "input n? dim? norm?",
        input=[MATRIX, COMPLEX],
        n=[2, 4],
    ),
    family(
        "fft.fft2 fft.ifft2 fft.rfft2 fft.irfft2 fft.fftn fft.ifftn fft.rfftn fft.irfftn",
        "input s? dim? norm?",
        input=[MATRIX, COMPLEX],
        s=[(2, 2), (4, 4)],
        dim=[(0, 1)],
    ),
    family(
        "stft",
        "input n_fft hop_length? win_length? window? center? pad_mode? normalized? onesided? "
        "return_complex",
        input=[real(2, 16)],
        n_fft=[4],
        window=[real(4)],
        center=BOTH,
        return_complex=BOTH,
    ),
    family(
        "istft",
        "input n_fft hop_length? win_length? window? center? normalized? onesided? length? "
        "return_complex?",
        input=[COMPLEX],
        n_fft=[4],
        window=[real(4)],
    ),
    family("sparse.mm spmm", "input mat2", mat2=[MATRIX]),
    family("linalg.qr", "input mode", input=[DEFINITE], mode=["complete"]),
    family("linalg.vander", "input * N", input=[VECTOR]),
    family("fft.fftshift fft.ifftshift", "input dim?"),
)

QUERIES = (
    family("Tensor.size Tensor.stride", "input dim?"),
    family(
        """Tensor.dim ndimension numel nelement element_size is_contiguous is_floating_point
        is_complex data_ptr storage_offset get_device tolist is_tensor""",
        "input",
    ),
    family("equal is_same_size", "input other"),
)

FUNCTIONS = (
    *ELEMENTWISE,
    *REDUCTIONS,
    *SHAPING,
    *CASTS,
    *INDEXING,
    *RANDOM,
    *PRODUCTS,
    *LINEAR_ALGEBRA,
    *QUERIES,
)
