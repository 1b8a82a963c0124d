# A small conformer from scratch. It needs far more than ten hours of speech to become good.
task: recognizer
units: characters
mel: {bands: 80}
network:
  stack: 4
  encoder: {layers: 4, width: 128, heads: 4, feed_forward_width: 384, conv_size: 15, subsampling_stages: 0, scale_input: false}
  decoder: {layers: 1, heads: 4, feed_forward_width: 256}
data: {validation_speakers: 10}
augmentation: {speeds: [0.9, 1.0, 1.1], time_masks: 2, time_mask_share: 0.02, band_masks: 2}
batch_seconds: 120
loss: {ctc_weight: 0.7}
optimizer: {kind: muon, rate: 3e-3, warmup_steps: 50, weight_decay: 0.05}
buckets: 3
steps: 1000
validate_every: 200
