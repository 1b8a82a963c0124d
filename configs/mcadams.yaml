# The challenge's B2, which moves the formants by signal processing. It is weak: a baseline to compare with.
system: mcadams
level: utterance         # utterance | speaker
sample_rate: 16000       # of the output; the transform itself runs at 16000
coefficients: [0.5, 0.9] # each voice's is drawn from this range; 1 would change nothing
