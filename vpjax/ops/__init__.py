"""Array operations that the models call: convolution, attention, matrix multiplication, masking and a few others.

Every operation runs the stock JAX implementation by default. Where XLA's CPU backend is slow at it, an equivalent
implementation from `vpjax.ops.cpu` is selected when the program is lowered for a CPU.

Arrays are channels-last: `B` is the batch axis, `T` time and `C` channels. A `dtype` argument is the type that the
operands of a product are cast to. Results are float32.
"""

from vpjax.ops.attention import dot_product_attention
from vpjax.ops.convolution import (
    blocked_conv1d,
    conv1d,
    conv1d_bank,
    conv_transpose1d,
    dense_conv1d,
    dense_conv2d,
    depthwise_conv1d,
    depthwise_conv2d,
    extract_windows,
)
from vpjax.ops.einsum import mixed_precision_einsum
from vpjax.ops.framing import overlap_add
from vpjax.ops.layer_stack import apply_layers
from vpjax.ops.long_attention import long_sequence_attention
from vpjax.ops.masking import LOG_ZERO, make_length_mask, mask_padding, masked_moments, pad_same
from vpjax.ops.matmul import linear
from vpjax.ops.reductions import find_first_true, softmax_moments
from vpjax.ops.subsampling import subsample_twice
from vpjax.ops.trigonometry import sin, sin_squared

__all__ = [
    "LOG_ZERO",
    "apply_layers",
    "blocked_conv1d",
    "conv1d",
    "conv1d_bank",
    "conv_transpose1d",
    "dense_conv1d",
    "dense_conv2d",
    "depthwise_conv1d",
    "depthwise_conv2d",
    "dot_product_attention",
    "extract_windows",
    "find_first_true",
    "linear",
    "long_sequence_attention",
    "make_length_mask",
    "mask_padding",
    "masked_moments",
    "mixed_precision_einsum",
    "overlap_add",
    "pad_same",
    "sin",
    "sin_squared",
    "softmax_moments",
    "subsample_twice",
]
