# Snyder et al.'s x-vector, for VoxCeleb on a pod.
base: xvector
features: {kind: kaldi_mfcc, bands: 30, subtract: bands}
network: {channels: [512, 512, 512, 512, 1500], stride: 1, reflect: true, input_norm: false}
data: {validation_speakers: 40}
augmentation: {speeds: [0.9, 1.0, 1.1], snr_db: [0, 20]}
backend: {lda_size: 200, smoothing: 0.01}
batch_size: 512
crop_seconds: 3
loss: {warmup_steps: 10000}
optimizer: {kind: adamw, rate: 1e-3, warmup_steps: 2000, weight_decay: 0.02}
steps: 100000
validate_every: 2000
checkpoint_every: 2000
