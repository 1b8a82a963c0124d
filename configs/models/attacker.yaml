# The semi-informed attacker of `vpjax evaluate`, which sets the steps: the shipped ECAPA, fine-tuned.
base: ecapa
init: ecapa
data: {validation_speakers: 0}
loss: {warmup_steps: 100}
optimizer: {rate: 2e-3, warmup_steps: 20}
backend: {crops_a_class: 8}
steps: 300
