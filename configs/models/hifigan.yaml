# A small vocoder that filters harmonics and noise. It reconstructs speech even before training.
task: vocoder
source_filter:
  stack: {width: 128, hidden: 192, dilations: [1, 2, 4, 1]}
discriminators:
  period_channels: [8, 24, 48, 48]
  scale_channels: [8, 16, 32, 48, 48]
  scale_sizes: [15, 11, 11, 11, 5]
  scale_strides: [2, 4, 4, 4, 1]
  scale_groups: [1, 1, 1, 1, 1]
data: {validation_speakers: 10}
batch_size: 16
crop_seconds: 1
loss: {spectral_weight: 22.5, adversarial_after: 2000, noisy: 0.4, blurred: 0.4}
optimizer: {kind: muon, rate: 2e-3, warmup_steps: 30, weight_decay: 0.01, clip_norm: 50}
steps: 2000
validate_every: 500
