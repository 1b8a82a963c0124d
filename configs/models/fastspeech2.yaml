# A small FastSpeech 2. Only its encoder attends; the decoder is convolutional.
task: fastspeech2
speaker_models: [xvector, ecapa]
network:
  encoder: {width: 160, hidden: 256, dilations: [1, 1, 1], heads: 2, dropout: 0.1}
  predictor: {width: 64, hidden: 96, dilations: [1, 4]}
  decoder: {width: 192, hidden: 320, dilations: [1, 2, 4, 1, 2, 1]}
  voice: {size: 64, noise: 0.5}
variance_weight: 0.2
data: {validation_speakers: 10}
batch_size: 20
crop_seconds: 2.6
optimizer: {kind: muon, rate: 3e-3, warmup_steps: 30, weight_decay: 0.1}
steps: 2000
validate_every: 1000
