# Meyer et al.'s generator of speaker embeddings, on a schedule that a laptop can finish.
task: wgan
speaker_models: [xvector, ecapa]
network: {noise_size: 32, channels: 8}
data: {seconds_a_speaker: 120}
batch_size: 128
optimizer: {rate: 1e-3, betas: [0.5, 0.999], clip_norm: null}
steps: 2000
validate_every: 250
