# A small ECAPA-TDNN, which trains on a laptop.
base: xvector
network:
  architecture: ecapa
  channels: [192, 192, 192, 192, 384]
  sizes: [5, 3, 3, 3, 1]
  dilations: [1, 2, 3, 4, 1]
  embedding_size: 192
  attention_channels: 64
  excitation_channels: 48
  res2net_scale: 4
steps: 3000
