"""The functions of torch.nn.functional to probe. `inplace=True` makes the row that ends in `_`."""

from tools.probing.samples import (
    BATCH,
    BOTH,
    MATRIX,
    VECTOR,
    Family,
    Sample,
    family,
    image,
    index,
    mask,
    real,
)

SIGNS = Sample((3,), "signs")
LENGTHS = Sample((2,), "lengths")
CHANNELS = real(2)
HEADS = real(2, 2, 3, 4)
POOLING = "input kernel_size stride? padding?"


def _spatial(n: int) -> tuple[Family, ...]:
    convolution = {"input": [image(n)], "weight": [image(n, 2)], "bias": [CHANNELS]}
    return (
        family(
            f"F.conv{n}d torch.conv{n}d",
            "input weight bias? stride? padding? dilation? groups?",
            convolution,
            padding=[1, "same"],
        ),
        family(
            f"F.conv_transpose{n}d",
            "input weight bias? stride? padding? output_padding? groups? dilation?",
            convolution,
        ),
        family(
            f"F.max_pool{n}d torch.max_pool{n}d",
            f"{POOLING} dilation? ceil_mode? return_indices?",
            input=[image(n)],
            kernel_size=[2],
        ),
        family(
            f"F.avg_pool{n}d",
            f"{POOLING} ceil_mode? count_include_pad? divisor_override?",
            input=[image(n)],
            kernel_size=[2],
        ),
        family(f"F.lp_pool{n}d", input=[image(n)], norm_type=[2], kernel_size=[2]),
        family(
            f"F.adaptive_avg_pool{n}d", "input output_size", input=[image(n)], output_size=[1, 2]
        ),
        family(
            f"F.adaptive_max_pool{n}d",
            "input output_size return_indices?",
            input=[image(n)],
            output_size=[1, 2],
        ),
        family(
            f"F.max_unpool{n}d",
            input=[image(n, 2)],
            indices=[index(*image(n, 2).shape)],
            kernel_size=[2],
        ),
        family(f"F.dropout{n}d", input=[image(n, 8)], p=[0.0, 0.1]),
    )


ACTIVATIONS = (
    family(
        """F.relu F.relu6 F.elu F.selu F.celu F.leaky_relu F.silu F.mish F.hardtanh F.hardswish
        F.hardsigmoid F.softsign F.tanhshrink F.tanh F.sigmoid F.rrelu"""
    ),
    family("F.gelu", "input approximate?"),
    family("F.logsigmoid", "input"),
    family("F.softplus", "input beta? threshold?"),
    family("F.softshrink F.hardshrink", "input lambd?"),
    family("F.threshold", threshold=[0.2], value=[0.0]),
    family("F.prelu", "input weight", weight=[real(1), VECTOR]),
    family("F.glu", input=[real(2, 4)]),
    family("F.softmax F.log_softmax F.softmin"),
    family("F.gumbel_softmax", logits=[MATRIX], hard=BOTH),
    family("F.dropout F.alpha_dropout F.feature_alpha_dropout", p=[0.0, 0.1]),
)

LAYER_FUNCTIONS = (
    family(
        "F.linear",
        "input weight bias?",
        input=[VECTOR, MATRIX, BATCH],
        weight=[MATRIX],
        bias=[VECTOR],
    ),
    family(
        "F.bilinear",
        "input1 input2 weight bias?",
        input1=[MATRIX],
        input2=[MATRIX],
        weight=[real(3, 3, 3)],
        bias=[VECTOR],
    ),
    family("F.embedding", input=[index(3), index(2, 3)], weight=[MATRIX]),
    family("F.embedding_bag", input=[index(2, 3)], weight=[MATRIX]),
    family("F.one_hot", "input num_classes?", input=[index(3)]),
    family(
        "F.batch_norm F.instance_norm",
        input=[image(2)],
        running_mean=[None, CHANNELS],
        running_var=[None, CHANNELS],
        weight=[CHANNELS],
        bias=[CHANNELS],
        use_input_stats=BOTH,
    ),
    family("F.layer_norm", normalized_shape=[(3,)], weight=[VECTOR], bias=[VECTOR]),
    family("F.rms_norm", normalized_shape=[(3,)], weight=[VECTOR]),
    family("F.group_norm", input=[image(2)], num_groups=[1, 2], weight=[CHANNELS], bias=[CHANNELS]),
    family("F.local_response_norm", input=[image(2)], size=[2]),
    family("F.normalize", "input p? dim? eps?", p=[1, 2]),
    family("F.cosine_similarity cosine_similarity", "x1 x2 dim? eps?", x1=[MATRIX], x2=[MATRIX]),
    family("F.pairwise_distance", "x1 x2 p? eps? keepdim?", x1=[MATRIX], x2=[MATRIX], p=[1]),
    family(
        "F.scaled_dot_product_attention",
        "query key value attn_mask? dropout_p? is_causal? * scale enable_gqa",
        {"query": [HEADS], "key": [HEADS], "value": [HEADS]},
        {"query": [BATCH], "key": [BATCH], "value": [BATCH]},
        {"query": [HEADS], "key": [HEADS], "value": [real(2, 1, 3, 4)]},
        attn_mask=[mask(3, 3), MATRIX],
        dropout_p=[0.1],
    ),
    family(
        "F.pad",
        input=[image(2)],
        pad=[(1, 1, 1, 1), (0, 0, 0, 0), (-1, 0, 0, 0)],
        mode=["constant", "reflect", "replicate", "circular"],
    ),
    family(
        "F.interpolate F.upsample",
        input=[image(2)],
        size=[1, 4, 8],
        scale_factor=[2],
        mode=["nearest", "bilinear", "bicubic", "area"],
    ),
    family("F.grid_sample", input=[image(2)], grid=[real(2, 3, 3, 2)]),
    family("F.affine_grid", theta=[real(2, 2, 3)], size=[(2, 2, 3, 3)]),
    family(
        "F.pixel_shuffle", "input upscale_factor", input=[real(1, 4, 2, 2)], upscale_factor=[1, 2]
    ),
    family(
        "F.pixel_unshuffle", "input downscale_factor", input=[image(2)], downscale_factor=[1, 2]
    ),
    family("F.unfold", input=[image(2)], kernel_size=[2]),
    family("F.fold", input=[real(1, 4, 4)], output_size=[3], kernel_size=[2]),
)

CLASSES = (
    {"target": [index(3)]},
    {"input": [BATCH], "target": [index(2, 3)]},
    {"input": [real(2, 3, 2, 2)], "target": [index(2, 2, 2)]},
)
PAIRS = {"input1": [MATRIX], "input2": [MATRIX], "target": [SIGNS]}
TRIPLETS = {"anchor": [MATRIX], "positive": [MATRIX], "negative": [MATRIX]}
ALIGNMENT = {
    "log_probs": [real(5, 2, 3)],
    "targets": [Sample((2, 2), "lengths")],
    "input_lengths": [(5, 5)],
    "target_lengths": [(2, 2)],
}

LOSSES = (
    family("F.mse_loss F.l1_loss F.huber_loss F.binary_cross_entropy", weight=[MATRIX]),
    family("F.smooth_l1_loss", beta=[0.0, 0.5]),
    family("F.binary_cross_entropy_with_logits", weight=[MATRIX], pos_weight=[VECTOR]),
    family("F.cross_entropy", "", *CLASSES, {}, weight=[VECTOR], label_smoothing=[0.1]),
    family("F.nll_loss", "", *CLASSES, weight=[VECTOR]),
    family("F.kl_div", log_target=BOTH, reduction=["none", "batchmean"]),
    family("F.poisson_nll_loss", log_input=BOTH),
    family("F.gaussian_nll_loss", var=[MATRIX]),
    family("F.soft_margin_loss F.multilabel_soft_margin_loss", weight=[VECTOR]),
    family("F.hinge_embedding_loss", target=[SIGNS]),
    family("F.multi_margin_loss", target=[index(3)], weight=[VECTOR]),
    family("F.multilabel_margin_loss", target=[index(3, 3)]),
    family("F.cosine_embedding_loss", "", PAIRS),
    family("F.margin_ranking_loss", input1=[VECTOR], input2=[VECTOR], target=[SIGNS]),
    family("F.triplet_margin_loss F.triplet_margin_with_distance_loss", "", TRIPLETS),
    family(
        "F.ctc_loss",
        "",
        ALIGNMENT,
        {
            **ALIGNMENT,
            "input_lengths": [LENGTHS],
            "target_lengths": [LENGTHS],
            "targets": [index(2, 2)],
        },
    ),
)

FUNCTIONAL = (*ACTIVATIONS, *LAYER_FUNCTIONS, *LOSSES, *_spatial(1), *_spatial(2), *_spatial(3))
