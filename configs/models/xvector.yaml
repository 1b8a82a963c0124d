# A small x-vector, which trains on a laptop.
task: speaker
features: {kind: speechbrain, bands: 80, subtract: level} # with few speakers, the long-term spectrum is needed
network:
  architecture: xvector
  channels: [256, 256, 256, 256, 512]
  sizes: [5, 3, 3, 1, 1]
  dilations: [1, 2, 3, 1, 1]
  embedding_size: 512
  stride: 2
  reflect: false
  input_norm: true
data: {validation_speakers: 10}
augmentation:
  speeds: [0.84, 0.92, 1.0, 1.08, 1.16]
  reverberation: 0.3
  noise: 0.5
  channel: 0.7
  time_masks: 1
  band_masks: 1
batch_size: 64
crop_seconds: 2
loss: {margin: 0.2, scale: 30, warmup_steps: 600}
optimizer: {kind: muon, rate: 3e-3, warmup_steps: 30, weight_decay: 0.1}
steps: 3600
