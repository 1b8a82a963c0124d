# Meyer et al.'s phone recognizer, for LibriTTS on a pod. They give no size; this is ESPnet's usual one for LibriSpeech.
base: conformer
units: phones
network:
  stack: 1
  encoder: {layers: 12, width: 512, heads: 8, feed_forward_width: 2048, conv_size: 31, subsampling_stages: 2, scale_input: true}
  decoder: {layers: 6, heads: 8, feed_forward_width: 2048}
  decoder_weight: 0.6
data: {validation_speakers: 20}
augmentation: {time_masks: 10, time_mask_share: 0.05, band_mask_share: 0.33}
batch_seconds: 4000
buckets: 8
loss: {ctc_weight: 0.3}
optimizer: {kind: adamw, rate: 1e-3, warmup_steps: 10000, weight_decay: 0.01}
steps: 100000
validate_every: 2000
checkpoint_every: 2000
