# The mean of a frozen wav2vec 2.0 layer, through one linear layer and PLDA. With few speakers, more only overfits.
task: speaker
frozen: {weights: !weights wav2vec2, layers: [4]}
network: {architecture: mean, channels: [], sizes: [], dilations: [], embedding_size: 768, input_norm: true}
data: {validation_speakers: 10}
augmentation: {speeds: [0.9, 1.0, 1.1], speed_seconds_a_speaker: 40}
batch_size: 128
crop_seconds: 4
loss: {margin: 0.2, scale: 30, warmup_steps: 100}
backend: {lda_size: 550, smoothing: 0.5, crops_a_class: 30}
optimizer: {rate: 1e-3, warmup_steps: 20, weight_decay: 0.1}
steps: 300
