# A small acoustic model: bottleneck frames, F0 and an x-vector to mel frames.
task: acoustic
frozen: {weights: !weights wav2vec2, layers: [9]}
speaker_models: [xvector]
network:
  bottleneck_size: 128
  bottleneck_noise: 0.3
  codebooks: [48, 256]
  voice: {size: 64, noise: 0.5}
  stack: {width: 192, hidden: 320, dilations: [1, 2, 4, 1, 2, 1]}
quantized_share: 0.15
data: {validation_speakers: 10}
batch_size: 32
crop_seconds: 1.6
optimizer: {kind: muon, rate: 3e-3, warmup_steps: 30, weight_decay: 0.1}
steps: 3000
validate_every: 500
