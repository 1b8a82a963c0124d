# Gaznepoglu et al.'s regressor, which has no context beyond one frame. The slides give no sizes and no alpha, so vpjax sets them.
base: f0
network: {channels: [512, 256, 64], sizes: [1, 1, 1], dilations: [1, 1, 1], level_from_speaker: false}
batch_size: 256
optimizer: {kind: adamw, rate: 1e-3, warmup_steps: 500, weight_decay: 0.01}
steps: 30000
validate_every: 2000
