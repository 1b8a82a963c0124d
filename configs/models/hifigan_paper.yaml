# Kong et al.'s V1, with its discriminators. Its second stage upsamples by 5, not 8, for a hop size of 160.
task: vocoder
hifigan:
  width: 512
  upsampling: [8, 5, 2, 2]
  upsampling_sizes: [16, 11, 4, 4]
  block_sizes: [3, 7, 11]
  block_dilations: [[1, 3, 5], [1, 3, 5], [1, 3, 5]]
data: {validation_speakers: 10}
batch_size: 16
crop_seconds: 0.51
optimizer: {rate: 2e-4, betas: [0.8, 0.99], weight_decay: 0.01, final_rate_share: 0.05, clip_norm: null}
steps: 2500000
validate_every: 10000
checkpoint_every: 2000
