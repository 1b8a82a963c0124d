# A phone recognizer: a small conformer on frozen wav2vec 2.0 layers.
task: recognizer
units: phones
frozen: {weights: !weights wav2vec2, layers: [9, 11]}
network:
  input_norm: true
  stack: 2
  encoder: {layers: 2, width: 128, heads: 4, feed_forward_width: 384, conv_size: 7, subsampling_stages: 0, scale_input: false}
  decoder: {layers: 1, heads: 4, feed_forward_width: 256}
data: {validation_speakers: 10}
augmentation: {time_masks: 2, time_mask_share: 0.01, band_masks: 2}
batch_seconds: 120
loss: {ctc_weight: 0.7}
optimizer: {kind: muon, rate: 3e-3, warmup_steps: 50, weight_decay: 0.1}
steps: 1500
validate_every: 500
