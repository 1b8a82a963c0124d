# Fine-tunes Parakeet's 0.6B encoder under a new CTC head and decoder, with the state split over the devices.
base: conformer_paper
parakeet: !weights parakeet
shard_state: true
network:
  encoder: {layers: 24, width: 1024, feed_forward_width: 4096, conv_size: 9, subsampling_stages: 3, rematerialize: true}
  ctc_steps_a_frame: 3
optimizer: {rate: 1e-4, warmup_steps: 1000}
steps: 20000
