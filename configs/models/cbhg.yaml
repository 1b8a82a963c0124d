# A small CBHG encoder and autoregressive decoder on bottleneck frames, with a table of voices.
task: cbhg
frozen: {weights: !weights wav2vec2, layers: [9]}
network:
  width: 96
  bank_sizes: 6
  bank_channels: 48
  highways: 4
  prenet_size: 32
  decoder_size: 128
  postnet: {width: 160, hidden: 256, dilations: [1, 2, 1]}
  voice_size: 48
  content_noise: 0.3
data: {validation_speakers: 10}
batch_size: 32
crop_seconds: 1.6
optimizer: {kind: muon, rate: 3e-3, warmup_steps: 30, weight_decay: 0.1}
steps: 2500
validate_every: 500
