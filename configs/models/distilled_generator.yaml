# A cheaper waveform generator for the cascade. Kokoro's own speaks the transcripts, and this network imitates it.
task: distillation
teacher: !weights kokoro
network: {width: 384, hidden: 1024, blocks: 8}
data: {validation_speakers: 4}
phrases_per_text: 3
batch_size: 32
crop_seconds: 2
loss: {phase_weight: 0.5, low_repulsion: 0.6}
optimizer: {kind: muon, rate: 1.5e-3, betas: [0.95, 0.99], warmup_steps: 200, weight_decay: 0.05, clip_norm: 1}
steps: 30000
log_every: 100
validate_every: 5000
checkpoint_every: 5000
