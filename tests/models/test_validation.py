"""Each config error names the field and its value."""

import dataclasses
import re

import pytest

from vpjax.models.acoustic import AcousticConfig
from vpjax.models.conformer import ConformerEncoderConfig
from vpjax.models.ctc_attention import CtcAttentionConfig, DecoderConfig
from vpjax.models.discriminators import DiscriminatorConfig
from vpjax.models.f0 import F0Config
from vpjax.models.fft_blocks import FFTBlockStackConfig
from vpjax.models.hifigan import HifiganConfig
from vpjax.models.tdnn import TdnnConfig

STACK = FFTBlockStackConfig(width=8, hidden=8, dilations=(1,))
HIFIGAN = HifiganConfig(8, upsampling=(5, 2), upsampling_sizes=(11, 4), block_sizes=(3,), block_dilations=((1, 3),))
ECAPA = TdnnConfig("ecapa", channels=(8, 8, 8), sizes=(5, 3, 1), dilations=(1, 2, 1), embedding_size=4)
F0 = F0Config(channels=(8, 8), sizes=(1, 3), dilations=(1, 2))
HYBRID = CtcAttentionConfig(ConformerEncoderConfig(), DecoderConfig(layers=1, heads=2, feed_forward_width=8))


@pytest.mark.parametrize(
    ("config", "changes", "message"),
    [
        (STACK, {"size": 4}, "size must be odd, got 4"),
        (STACK, {"heads": 3}, "width must be a multiple of heads=3, got 8"),
        (AcousticConfig(STACK, 4), {"codebooks": (2, 2)}, "codebooks must have distinct sizes, got (2, 2)"),
        (ConformerEncoderConfig(), {"width": 9, "heads": 3}, "width must be even, got 9"),
        (ConformerEncoderConfig(), {"heads": 3}, "width must be a multiple of heads=3, got 1024"),
        (ConformerEncoderConfig(), {"conv_size": 8}, "conv_size must be odd, got 8"),
        (HYBRID, {"decoder": DecoderConfig(1, 3, 8)}, "encoder.width must be a multiple of decoder.heads=3, got 1024"),
        (F0, {"sizes": (1,)}, "got 2 for channels, 1 for sizes, 2 for dilations"),
        (F0, {"sizes": (1, 2)}, "sizes must be odd, got (1, 2)"),
        (HIFIGAN, {"upsampling_sizes": (11,)}, "got 2 for upsampling, 1 for upsampling_sizes"),
        (HIFIGAN, {"block_sizes": (3, 5)}, "got 2 for block_sizes, 1 for block_dilations"),
        (HIFIGAN, {"upsampling_sizes": (4, 4)}, "upsampling_sizes[0] must be at least upsampling[0]=5, got 4"),
        (HIFIGAN, {"block_sizes": (4,)}, "block_sizes must be odd, got (4,)"),
        (HIFIGAN, {"width": 3}, "width must be at least 4, since each stage halves it, got 3"),
        (ECAPA, {"architecture": "mean"}, "channels must be empty for architecture=mean, got (8, 8, 8)"),
        (ECAPA, {"channels": (8,), "sizes": (1,), "dilations": (1,)}, "at least 3 for architecture=ecapa, got (8,)"),
        (ECAPA, {"res2net_scale": 3}, "channels[1] must be a multiple of res2net_scale=3, got 8"),
        (DiscriminatorConfig(), {"scale_sizes": (3,)}, "7 for scale_channels, 1 for scale_sizes"),
        (DiscriminatorConfig(), {"scale_groups": (2,) * 7}, "scale_groups[0] must divide its layer's 1 input"),
        (DiscriminatorConfig(), {"periods": (), "scales": 0}, "scales must be at least 1 when periods is empty, got 0"),
    ],
)
def test_invalid_config_is_rejected_with_the_field_and_value(config, changes, message):
    with pytest.raises(ValueError, match=re.escape(message)):
        dataclasses.replace(config, **changes)
