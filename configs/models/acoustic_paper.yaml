# For hundreds of hours, with the 256-value bottleneck of the challenge's B1. The other sizes are not from a paper.
base: acoustic
network:
  bottleneck_size: 256
  voice: {size: 256, noise: 0.1}
  stack: {width: 512, hidden: 1024, dilations: [1, 2, 4, 8, 1, 2, 4, 8, 1, 1], dropout: 0.1}
batch_size: 256
crop_seconds: 4
optimizer: {kind: adamw, rate: 5e-4, warmup_steps: 2000, weight_decay: 0.01}
steps: 200000
validate_every: 5000
