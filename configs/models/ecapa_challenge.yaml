# The network, crops, batch and loss of the 2024 challenge's attacker: ten passes over train-clean-360, not augmented.
base: ecapa_paper
network: {channels: [512, 512, 512, 512, 1536]}
data: {validation_speakers: 0, validation_share: 0.1}
augmentation: {speeds: [1.0], reverberation: 0, noise: 0, channel: 0, time_masks: 0, band_masks: 0}
balance: 0
batch_size: 256
loss: {warmup_steps: 0}
steps: 15000
