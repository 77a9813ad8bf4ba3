import itertools

import pytest

from examples import seq2seq


@pytest.mark.slow
def test_it_learns_to_reverse_the_words_of_a_file(run, tmp_path):
    sentences = [words for count in (2, 3) for words in itertools.permutations("abcdéf", count)]
    lines = [f"{' '.join(words)}\t{' '.join(words[::-1])}\ta third column\n" for words in sentences]
    (tmp_path / "pairs.txt").write_text("".join([*lines, "\n", "no tab\n", "long " * 30 + "\tone\n"]), "utf-8-sig")
    assert run("seq2seq", "pairs.txt", "--epochs", 25, picture="seq2seq.png")("150 pairs") > 0.8


def test_its_own_data():
    wanted = "LATIN SMALL LETTER E WITH ACUTE", "LATIN SMALL LETTER E + COMBINING ACUTE ACCENT"
    assert wanted in seq2seq.decompositions()


@pytest.mark.parametrize(("content", "message"), [(b"\xff\xfe", "as UTF-8 text"), (b"", "at least 10 lines")])
def test_a_bad_file(run, tmp_path, capsys, content, message):
    (tmp_path / "pairs.txt").write_bytes(content)
    with pytest.raises(SystemExit):
        run("seq2seq", "pairs.txt")
    assert message in capsys.readouterr().err
