# The default system's forced aligner, which learns where Kokoro would put each token.
task: aligner
kokoro: !weights kokoro
synthetic_utterances: 600
max_seconds: 16
real_weight: 0.5
real_after: 1800
data: {validation_speakers: 10}
batch_size: 32
optimizer: {rate: 2e-3, warmup_steps: 300, final_rate_share: 0, weight_decay: 0.1, betas: [0.9, 0.999], clip_norm: 1}
steps: 6000
validate_every: 1000
