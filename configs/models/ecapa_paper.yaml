# Desplanques et al.'s ECAPA-TDNN with 1024 channels, as SpeechBrain publishes it, for VoxCeleb on a pod.
base: xvector_paper
features: {kind: speechbrain, bands: 80}
network:
  architecture: ecapa
  channels: [1024, 1024, 1024, 1024, 3072]
  sizes: [5, 3, 3, 3, 1]
  dilations: [1, 2, 3, 4, 1]
  embedding_size: 192
