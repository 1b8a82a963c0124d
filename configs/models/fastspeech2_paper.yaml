# Ren et al.'s sizes.
base: fastspeech2
network:
  encoder: {width: 256, hidden: 1024, size: 9, dilations: [1, 1, 1, 1], heads: 2, dropout: 0.1}
  predictor: {width: 256, hidden: 256, dilations: [1, 1], dropout: 0.5}
  decoder: {width: 256, hidden: 1024, size: 9, dilations: [1, 1, 1, 1], heads: 2, dropout: 0.1}
  voice: {size: 256, noise: 0.1}
variance_weight: 1
batch_size: 48
crop_seconds: 12
optimizer: {kind: adamw, rate: 1e-3, warmup_steps: 4000, weight_decay: 0.01}
steps: 160000
validate_every: 5000
