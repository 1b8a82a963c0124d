# A small F0 regressor, with a receptive field of about one second.
task: f0
frozen: {weights: !weights wav2vec2, layers: [9]}
speaker_model: xvector
network:
  channels: [192, 128, 128, 128, 128]
  sizes: [1, 3, 3, 3, 3]
  dilations: [1, 1, 2, 6, 18]
  dropout: 0.1
data: {validation_speakers: 10}
batch_size: 32
crop_seconds: 4
voicing_weight: 0.1
optimizer: {kind: muon, rate: 3e-3, warmup_steps: 30, weight_decay: 0.1}
steps: 1500
validate_every: 500
