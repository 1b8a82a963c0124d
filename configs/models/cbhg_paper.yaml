# Yao et al. give no sizes, so these are Tacotron's.
base: cbhg_ppg
network:
  width: 128
  bank_sizes: 16
  bank_channels: 128
  prenet_size: 128
  decoder_size: 512
  postnet: {width: 256, hidden: 512, size: 5, dilations: [1, 1, 1, 1, 1]}
  voice_size: 128
batch_size: 256
crop_seconds: 4
optimizer: {kind: adamw, rate: 1e-3, warmup_steps: 2000, weight_decay: 0.01}
steps: 200000
validate_every: 5000
