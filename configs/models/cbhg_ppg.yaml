# The same on the phone recognizer's posteriors, which are what Yao et al. use.
base: cbhg
frozen: null
recognizer: conformer_phones
