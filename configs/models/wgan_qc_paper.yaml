# The settings of the 2024 challenge's baseline B3: 2,000 passes over some 33,000 utterances.
base: wgan_qc
network: {noise_size: 16, channels: 8}
data: {seconds_a_speaker: null}
balance: 0
standardize: false
match_spread: false
regularization: 1
batch_size: 128
optimizer: {rate: 1e-5, final_rate_share: 1}
steps: 520000
validate_every: 10000
checkpoint_every: 10000
