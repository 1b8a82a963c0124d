"""Imports Kokoro's ONNX export into `StyleTTS2`.

The export gave many tensors generated names, so those are named here after the node that reads them: `node:input`.
"""

import json
import re
from pathlib import Path
from typing import Any

import jax
import numpy as np
from flax import traverse_util

from vpjax.checkpoints import quantization
from vpjax.checkpoints.strict_importer import StrictImporter, Variables
from vpjax.models.styletts2 import StyleTTS2, StyleTTS2Config

_IGNORED_TENSOR_PATTERNS = (
    r".*/(Resize(_1)?:2|STFT:2|l_sin_gen/Mul:1|attention/Div:0)",  # constants of the architecture
    r"/encoder/Concat:0",
    r".*/lstms\.1/LayerNormalization:[12]",  # ones and zeros
    r".*/LSTM:5",  # a zero state
    r".*/generator/(noise_res|resblocks)\.\d/Mul_\d+:0",  # 1 / alpha
    r".*\.istft\.stft\.(inverse_basis|window_sum)",
)
# The layers that have an int8 form, as patterns of their kernels' paths.
_QUANTIZERS = {
    r"params/(.*/albert/layer/\w+|frame_decoder/\w+/shortcut)/kernel": quantization.quantize_layer,
    r"params/(phone_encoder/conv_\d)/kernel": quantization.quantize_conv_layer,
    r"params/((?:frame_decoder|contour_predictor)/\w+/conv\d)/kernel": quantization.quantize_conv_layer,
    r"params/(.*)/input_kernel": quantization.quantize_lstm_layer,
}


def read_phone_ids(path: Path) -> dict[str, int]:
    """Reads each phone symbol's token id from the `tokenizer.json` at `path`."""
    return json.loads(path.read_bytes())["model"]["vocab"]


def _compute_variable_shapes(config: StyleTTS2Config) -> Variables:
    """Computes the shapes and types of the variables of `StyleTTS2(config)`, without allocating them."""
    tokens = np.zeros((1, 4), np.int32)
    lengths = np.array([4])
    style = np.zeros((1, config.style_size), np.float32)
    return jax.eval_shape(lambda: StyleTTS2(config).init(jax.random.key(0), tokens, lengths, style, 4))


def read_variables(path: Path, config: StyleTTS2Config, use_int8: bool = False) -> Variables:
    """Imports the ONNX file at `path` for `StyleTTS2(config)`, in float32 or, with `use_int8`, quantized."""
    import onnx  # slow, and needed only the first time

    tensors = _collect_float_tensors(onnx.load(path, load_external_data=False).graph)
    shapes = _compute_variable_shapes(config)
    importer = _KokoroImporter(path, tensors, lambda name: onnx.numpy_helper.to_array(tensors[name]), shapes)
    importer.import_phone_encoder(config)
    importer.import_albert()
    importer.import_predictors(config)
    importer.import_frame_decoder(config)
    importer.import_generator(config)
    for pattern in _IGNORED_TENSOR_PATTERNS:
        importer.ignore_tensors(pattern)
    variables = importer.collect_variables()
    return quantize_variables(variables) if use_int8 else variables


def quantize_variables(variables: Variables) -> Variables:
    """Returns float32 `variables` with the large kernels in int8, other than the waveform generator's."""
    flat_variables = traverse_util.flatten_dict(variables, sep="/")
    for path in list(flat_variables):
        for pattern, quantize in _QUANTIZERS.items():
            if match := re.fullmatch(pattern, path):
                quantize(flat_variables, match[1])
    return traverse_util.unflatten_dict(flat_variables, sep="/")


def _collect_float_tensors(graph: Any) -> dict[str, Any]:
    """Returns the graph's float tensors, by their own name if they have one, or else as `node:input`."""
    first_consumers: dict[str, str] = {}
    for node in graph.node:
        for position, name in enumerate(node.input):
            first_consumers.setdefault(name, f"{node.name}:{position}")
    return {
        tensor.name if tensor.name.startswith(("encoder.", "decoder.")) else first_consumers[tensor.name]: tensor
        for tensor in graph.initializer
        if tensor.data_type == tensor.FLOAT and tensor.dims
    }


class _KokoroImporter(StrictImporter):
    """In each method, `target` is a path in the variables, `node` a prefix of node names, and `module` of tensors'."""

    def _import_layer(self, target: str, kernel: np.ndarray, module: str) -> None:
        self.fill_variable(f"params/{target}/kernel", kernel)
        self.fill_variable(f"params/{target}/bias", self.take_tensor(f"{module}.bias"))

    def _import_dense(self, target: str, node: str, module: str) -> None:
        self._import_layer(target, self.take_tensor(f"{node}/MatMul:1").T, module)

    def _import_conv(self, target: str, node: str, module: str) -> None:
        self._import_layer(target, self.take_tensor(f"{node}/Conv:1").T, module)

    def _import_style_norm(self, target: str, module: str) -> None:
        self._import_layer(f"{target}/style", self.take_tensor(f"{module}.fc.weight"), f"{module}.fc")

    def _import_layer_norm(self, target: str, module: str, scale: str = "weight", bias: str = "bias") -> None:
        self.fill_variable(f"params/{target}/scale", self.take_tensor(f"{module}.{scale}"))
        self.fill_variable(f"params/{target}/bias", self.take_tensor(f"{module}.{bias}"))

    def _import_lstm(self, target: str, node: str) -> None:
        self.fill_variable(f"params/{target}/input_kernel", self.take_tensor(f"{node}/LSTM:1"))
        self.fill_variable(f"params/{target}/state_kernel", self.take_tensor(f"{node}/LSTM:2"))
        biases = self.take_tensor(f"{node}/LSTM:3").reshape(2, 2, -1)  # [direction, input or state, gates]
        self.fill_variable(f"params/{target}/bias", biases.sum(1))

    def _import_style_block(self, target: str, node: str, module: str, shortcut: bool, upsample: bool) -> None:
        for index in (1, 2):
            self._import_style_norm(f"{target}/norm{index}", f"{module}.norm{index}")
            self._import_conv(f"{target}/conv{index}", f"{node}/conv{index}", f"{module}.conv{index}")
        if shortcut:
            self.fill_variable(f"params/{target}/shortcut/kernel", self.take_tensor(f"{node}/conv1x1/Conv:1")[..., 0])
        if upsample:
            # A transposed convolution is a plain one with a reversed kernel, over zero-interleaved samples.
            kernel = self.take_tensor(f"{node}/pool/ConvTranspose:1")[:, 0, ::-1].T
            self._import_layer(f"{target}/interpolate", kernel, f"{module}.pool")

    def _import_snake_block(self, target: str, name: str, depth: int) -> None:
        node = f"/decoder/decoder/generator/{name}"
        module = f"decoder.decoder.generator.{name}"
        for index in range(depth):
            for half, kind in ((1, "dilated"), (2, "plain")):
                layer = f"generator/{target}/{kind}_{index}"
                self.fill_variable(f"params/{layer}/alpha", self.take_tensor(f"{module}.alpha{half}.{index}").ravel())
                self._import_style_norm(f"{layer}/norm", f"{module}.adain{half}.{index}")
                self._import_conv(f"{layer}/conv", f"{node}/convs{half}.{index}", f"{module}.convs{half}.{index}")

    def import_phone_encoder(self, config: StyleTTS2Config) -> None:
        node = "/encoder/text_encoder"
        module = "encoder.text_encoder"
        self.fill_variable("params/phone_encoder/embed/embedding", self.take_tensor(f"{module}.embedding.weight"))
        for index in range(config.encoder_layers):
            self._import_conv(
                f"phone_encoder/conv_{index}", f"{node}/cnn.{index}/cnn.{index}.0", f"{module}.cnn.{index}.0"
            )
            self._import_layer_norm(f"phone_encoder/norm_{index}", f"{module}.cnn.{index}.1", "gamma", "beta")
        self._import_lstm("phone_encoder/lstm", f"{node}/lstm")

    def import_albert(self) -> None:
        target = "duration_predictor/albert"
        module = "encoder.bert.embeddings"
        self.fill_variable(f"params/{target}/embed/embedding", self.take_tensor(f"{module}.word_embeddings.weight"))
        only_token_type = self.take_tensor(f"{module}.token_type_embeddings.weight")[0]
        self.fill_variable(
            f"params/{target}/positions", self.take_tensor(f"{module}.position_embeddings.weight") + only_token_type
        )
        self._import_layer_norm(f"{target}/embed_norm", f"{module}.LayerNorm")
        layer = "albert_layer_groups.0/albert_layers.0"
        sources_by_name = {
            "project": "embedding_hidden_mapping_in",
            "layer/query": f"{layer}/attention/query",
            "layer/key": f"{layer}/attention/key",
            "layer/value": f"{layer}/attention/value",
            "layer/out": f"{layer}/attention/dense",
            "layer/expand": f"{layer}/ffn",
            "layer/reduce": f"{layer}/ffn_output",
        }
        for name, source in sources_by_name.items():
            node = f"/encoder/bert/encoder/{source}"
            module = node.removeprefix("/").replace("/", ".")
            self._import_dense(f"{target}/{name}", node, module)
        module = f"encoder.bert.encoder.{layer.replace('/', '.')}"
        self._import_layer_norm(f"{target}/layer/attention_norm", f"{module}.attention.LayerNorm")
        self._import_layer_norm(f"{target}/layer/final_norm", f"{module}.full_layer_layer_norm")

    def import_predictors(self, config: StyleTTS2Config) -> None:
        target = "duration_predictor"
        node = "/encoder/predictor"
        module = "encoder.predictor"
        self._import_dense(f"{target}/project", "/encoder/bert_encoder", "encoder.bert_encoder")
        for index in range(config.encoder_layers):
            self._import_lstm(f"{target}/lstm_{index}", f"{node}/text_encoder/lstms.{2 * index}")
            self._import_style_norm(f"{target}/norm_{index}", f"{module}.text_encoder.lstms.{2 * index + 1}")
        self._import_lstm(f"{target}/lstm", f"{node}/lstm")
        self._import_dense(
            f"{target}/head", f"{node}/duration_proj/linear_layer", f"{module}.duration_proj.linear_layer"
        )

        self._import_lstm("contour_predictor/lstm", "/encoder/shared")
        self._import_contour("contour_predictor/f0", "/encoder/F0", f"{module}.F0")
        self._import_contour("contour_predictor/energy", "/encoder/N", f"{module}.N")

    def _import_contour(self, target: str, node: str, module: str) -> None:
        for index in range(3):
            upsamples = index == 1
            self._import_style_block(
                f"{target}_{index}", f"{node}.{index}", f"{module}.{index}", shortcut=upsamples, upsample=upsamples
            )
        self._import_layer(f"{target}_head", self.take_tensor(f"{module}_proj.weight")[..., 0], f"{module}_proj")

    def import_frame_decoder(self, config: StyleTTS2Config) -> None:
        target = "frame_decoder"
        node = "/decoder/decoder"
        module = "decoder.decoder"
        self._import_conv(f"{target}/f0_conv", f"{node}/F0_conv", f"{module}.F0_conv")
        self._import_conv(f"{target}/energy_conv", f"{node}/N_conv", f"{module}.N_conv")
        self._import_layer(
            f"{target}/skip", self.take_tensor(f"{node}/asr_res/asr_res.0/Conv:1")[..., 0], f"{module}.asr_res.0"
        )
        self._import_style_block(f"{target}/input", f"{node}/encode", f"{module}.encode", shortcut=True, upsample=False)
        for index in range(config.decoder_layers):
            is_last = index == config.decoder_layers - 1
            self._import_style_block(
                f"{target}/block_{index}",
                f"{node}/decode.{index}",
                f"{module}.decode.{index}",
                shortcut=True,
                upsample=is_last,
            )

    def import_generator(self, config: StyleTTS2Config) -> None:
        node = "/decoder/decoder/generator"
        module = "decoder.decoder.generator"
        depth = len(config.generator.dilations)
        block_count = len(config.generator.conv_sizes)
        self._import_dense("source/merge", f"{node}/m_source/l_linear", f"{module}.m_source.l_linear")
        for stage in range(len(config.generator.upsampling)):
            kernel = self.take_tensor(f"{node}/ups.{stage}/ConvTranspose:1").transpose(2, 0, 1)
            self._import_layer(f"generator/upsample_{stage}", kernel, f"{module}.ups.{stage}")
            source_conv = f"{module}.noise_convs.{stage}"
            self._import_layer(
                f"generator/source_conv_{stage}", self.take_tensor(f"{source_conv}.weight").T, source_conv
            )
            self._import_snake_block(f"source_{stage}", f"noise_res.{stage}", depth)
            for index in range(block_count):
                self._import_snake_block(f"block_{stage}_{index}", f"resblocks.{stage * block_count + index}", depth)
        self._import_conv("generator/head", f"{node}/conv_post", f"{module}.conv_post")
