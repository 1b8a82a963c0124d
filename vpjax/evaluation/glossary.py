"""Defines the terms of the HTML pages."""

import dataclasses


@dataclasses.dataclass(frozen=True)
class Term:
    """Holds a term's name, its definition, and the headers of the table columns that it explains."""

    name: str
    definition: str
    columns: tuple[str, ...] = ()


TERMS = (
    Term(
        "Trial",
        "A test of whether an utterance is by an enrolled speaker, of whom the attacker has other speech. In a target "
        "trial it is, and in a non-target trial it is not.",
        ("target trials", "non-target trials", "with target trials"),
    ),
    Term(
        "EER",
        "Equal error rate: the attacker's error rate at the threshold where misses and false accepts are equally "
        "frequent. At 50% the attacker guesses, and at 0% it is always right. Higher is more private.",
        ("EER %", "original", "anonymized"),
    ),
    Term(
        "TAR",
        "True-accept rate: the target trials that the attacker accepts when it accepts 1% of the non-target trials. "
        "At 1% the attacker guesses. Lower is more private.",
        ("TAR %",),
    ),
    Term(
        "Pooled",
        "Each trial has many utterances of one speaker, as a published interview does, and their scores are averaged.",
        ("pooled EER %",),
    ),
    Term(
        "95% interval",
        "The range of a figure over 95% of random resamples of the speakers. A paired interval is that of the "
        "difference between two systems on the same resamples, so it can exclude 0 where their own intervals overlap.",
        ("95% interval",),
    ),
    Term(
        "Scenario",
        "What the attacker has. Original: original speech on both sides, as a control. Ignorant: original enrolment "
        "speech. Lazy-informed: enrolment speech that the same system anonymized. Semi-informed: that, and an "
        "anonymized training set to learn from.",
        ("scenario",),
    ),
    Term(
        "Attacker",
        "A speaker verification model. (!) marks one that doesn't work, so that its high EER shows no privacy.",
        ("attacker", "attack"),
    ),
    Term(
        "Scoring",
        "How two speaker embeddings are compared: by their cosine, or by PLDA, a statistical model of how embeddings "
        "vary. Adapted PLDA has learned from anonymized speech, and fusion averages several attackers' scores.",
        ("scoring",),
    ),
    Term("On original", "The same attacker's EER on original speech, which shows that it works.", ("on original",)),
    Term(
        "Stream",
        "One kind of information alone: the words' frequencies, the sentences' meaning, the durations of words and "
        "pauses, the pitch contour's shape (f0_shape), the whole pitch contour (f0), or an ASR model's hidden layer "
        "(bottleneck).",
        ("stream",),
    ),
    Term("ROCCH", "The EER on the convex hull of the attacker's error curve. It is at most 50%.", ("ROCCH",)),
    Term(
        "Cllr",
        "The cost in bits of reading the scores as log-likelihood ratios. Min Cllr is that after the best calibration: "
        "at 1 the scores tell nothing, and at 0 they tell everything.",
        ("Cllr", "min Cllr"),
    ),
    Term(
        "Linkability",
        "How well target scores can be told from non-target scores, from 0 to 1. Chance gives up to about 0.1.",
        ("link.",),
    ),
    Term(
        "ZEBRA",
        "The identity information that a score discloses on average, from 0 to 0.72 bits. Worst is the strongest "
        "evidence in any trial, as a power of ten: 2 means odds of 100 to 1.",
        ("ZEBRA", "worst"),
    ),
    Term("DET curve", "The attacker's misses against its false accepts, for every threshold."),
    Term(
        "WER",
        "Word error rate: the words that a speech recognizer gets wrong, drops or adds, as a percentage of the words "
        "that were said. Lower is better.",
        ("WER %", "original WER %"),
    ),
    Term(
        "DNSMOS",
        "A model's prediction of listeners' opinion of the sound quality, from 1 to 5. P.835 and P.808 are two kinds "
        "of listening test; a figure without either name is P.835's overall score. Higher is better.",
        ("DNSMOS", "DNSMOS P.835", "DNSMOS P.808", "worst utterance"),
    ),
    Term(
        "Pitch correlation",
        "How closely the intonation follows the original's, up to 1. The challenge's figure counts unvoiced frames as "
        "0 Hz, so the one over voiced frames only is stricter.",
        ("pitch correlation", "voiced frames only"),
    ),
    Term(
        "G_VD",
        "Gain of voice distinctiveness. At 0 dB, speakers differ as much after anonymization as before. It is meant "
        "for systems in which each speaker keeps one new voice.",
        ("G_VD dB",),
    ),
    Term("DeID", "De-identification. At 1, nothing links the new voices to the original ones.", ("DeID",)),
    Term(
        "UAR",
        "Unweighted average recall: how often a classifier recognizes the emotion, averaged over the emotions. Higher "
        "is better.",
        ("UAR %",),
    ),
    Term("Refused", "Utterances that the system did not anonymize. Silence stands for them.", ("refused",)),
    Term("Rough", "From the quick protocol, whose small sample and single attacker overstate privacy."),
    Term("Doubtful", "A warning undermines the result, such as too small a sample or a missing attacker."),
)


def find_definition(column: str) -> str:
    """Returns the definition of the term that explains the table header `column`, or "" if there is none."""
    return next((term.definition for term in TERMS if column in term.columns), "")
