import pytest

import vpjax
from vpjax.data.trials import read_scored_trials, read_trials

TRIALS = "ann 1 target\nann 2 nontarget\nbob 1 nontarget\nbob 2 target\n"
SCORES = "ann 1 0.9\nann 2 0.5\nbob 1 -1e-1\nbob 2 0.4\n"
EXPECTED = [[0.9, 0.4], [0.5, -0.1]]


def read_scores(directory, trials=TRIALS, scores=SCORES, encode=str.encode):
    (directory / "trials").write_bytes(encode(trials))
    (directory / "scores").write_bytes(encode(scores))
    classes = read_scored_trials(directory / "trials", directory / "scores")
    return [sorted(class_scores, reverse=True) for class_scores in classes]


def move_last_column_first(text):
    rows = (line.split() for line in text.splitlines())
    return "".join(f"{value} {speaker} {utterance}\n" for speaker, utterance, value in rows)


def test_encoding_and_whitespace_do_not_change_the_scores(tmp_path, encode_variant):
    assert read_scores(tmp_path, encode=encode_variant) == EXPECTED


@pytest.mark.parametrize("separator", [",", ", ", ";", " ; ", "\t", "|"])
def test_column_separator_does_not_change_the_scores(tmp_path, separator):
    assert read_scores(tmp_path, TRIALS.replace(" ", separator), SCORES.replace(" ", separator)) == EXPECTED


@pytest.mark.parametrize(
    "header",
    [
        "speaker utterance label",
        "enroll,test,target",
        "modelid\tsegmentid\ttargettype",
        "Speaker ID;File ID;Score",
        "# a",
    ],
)
def test_header_row_is_skipped(tmp_path, header):
    assert read_scores(tmp_path, f"{header}\n{TRIALS}", f"{header}\n{SCORES}") == EXPECTED


@pytest.mark.parametrize(
    "trials",
    [
        TRIALS.upper().replace("ANN", "ann").replace("BOB", "bob"),
        TRIALS.replace("nontarget", "0").replace("target", "1"),
        TRIALS.replace("nontarget", "imp").replace("target", "tgt"),
        move_last_column_first(TRIALS.replace("nontarget", "0").replace("target", "1")),
    ],
)
def test_label_spelling_and_column_do_not_change_the_scores(tmp_path, trials):
    assert read_scores(tmp_path, trials) == EXPECTED


@pytest.mark.parametrize(
    "scores",
    [
        move_last_column_first(SCORES),
        "eve 1 7\n" + SCORES,
        SCORES.replace(".", ","),
        "sep=;\n" + SCORES.replace(".", ",").replace(" ", ";").replace("\n", ";;\n;;;;\n"),
        '"ann","1","0,9"\n"ann","2","0,5"\n"bob","1","-0,1"\n"bob","2","0,4"\n',
    ],
)
def test_score_column_decimal_comma_and_extra_rows_do_not_change_the_scores(tmp_path, scores):
    assert read_scores(tmp_path, scores=scores) == EXPECTED


def test_one_table_with_named_columns_serves_as_trials_and_scores(tmp_path):
    table = ",score,test,gender,enroll,label\n0,0.9,1,f,ann,1\n1,0.5,2,f,ann,0\n2,-0.1,1,m,bob,0\n3,0.4,2,m,bob,1\n"
    assert read_scores(tmp_path, table, table) == EXPECTED


def test_speaker_ids_that_look_like_labels_stay_ids(tmp_path):
    (tmp_path / "trials").write_text("0 a target\n1 a nontarget\n")
    assert read_trials(tmp_path / "trials") == {("0", "a"): True, ("1", "a"): False}


@pytest.mark.parametrize(
    ("lists", "cause"),
    [
        ({"scores": SCORES.replace("bob 2 0.4\n", "")}, r"scores has no score for 1 trial\(s\), such as bob 2"),
        ({"scores": SCORES.replace("0.5", "nan")}, "scores, line 2 must read .* got 'nan'"),
        ({"scores": SCORES.replace("0.5", "1,234")}, "line 2: the comma in 1,234"),
        ({"scores": SCORES + "ann 1 0.1"}, "line 5: ann 1 is listed twice"),
        ({"scores": SCORES + "ann 3"}, "line 5 must read .* has 2 field"),
        ({"scores": ""}, "no score for 4 trial"),
        ({"trials": TRIALS.replace("non", "")}, "needs both target and nontarget"),
        ({"trials": "ann x targte\n" + TRIALS}, "trials, line 1 must read .* got 'targte'"),
        ({"trials": "a.wav b.wav targte\n" + TRIALS}, "trials, line 1 must read"),
        ({"trials": "1 a 0\n0 b 1\n"}, "the first or the last column"),
    ],
)
def test_invalid_list_error_names_the_cause(tmp_path, lists, cause):
    with pytest.raises(vpjax.UsageError, match=cause):
        read_scores(tmp_path, **lists)


@pytest.mark.parametrize("paths", [("gs://bucket/trials", "scores"), ("trials", "gs://bucket/scores")])
def test_score_refuses_urls(paths):
    with pytest.raises(vpjax.UsageError, match="is a URL"):
        vpjax.score(*paths)
