# The ims system with five components of your own. It downloads nothing. In this directory:
#   vpjax anonymize --config=custom_components.yaml --input=synthetic.flac --output=custom.wav
base: ims
diarize: auto
diarizer: custom_diarizer:FixedTurnDiarizer
recognizer: custom_asr:PromptASR
g2p: custom_g2p:DictionaryG2P
voice: custom_sampler:RandomMixSampler
vocoder: custom_vocoder:NoiseVocoder

options: # the keyword arguments of each constructor
  diarizer: {turn_seconds: 3}
  recognizer: {prompt: nobody recorded this sentence because a computer made it to show how the program works}
  g2p: {pronunciations: {nobody: nˈObˌɑdi}}
  voice: {speaker_count: 4}
