# A rough result from a sample of the data and one attacker, for trying out a change. Never report it.
base: "2024"
conditions: []
sampling: {enrolment_utterances: 2, trial_utterances: 3, training_speakers: 40}
training:
  whole: []
  sampled: [train-clean-360, train-clean-360-asv, train, LibriSpeech/train]
  seconds_a_speaker: 10
attackers: {pretrained: [pooled_wav2vec2], trained: [], streams: false}
quality: {utterances: 0}
emotion: {sets: []}
