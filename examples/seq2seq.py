"""Train a transformer to turn one sequence of words into another, and draw where it looks as it writes each word.

By default it learns from Python's Unicode database to take a character apart, by name: "latin small letter e with
acute" is "latin small letter e + combining acute accent". For a language, give it a file with a sentence, a tab and a
translation on each line.
"""

import argparse
import re
import sys
import unicodedata
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

import kaiten as kt
import kaiten.functions as F
from kaiten import nn, optimizers

PAD, START, END = 0, 1, 2
LONGEST = 24  # words; longer pairs are left out


class Translator(nn.Module):
    def __init__(self, vocabulary, width=64):
        self.words, self.places = nn.Embedding(vocabulary, width), nn.Embedding(LONGEST + 1, width)
        self.transformer = nn.Transformer(width, 4, 2, 2, 2 * width, dropout=0, batch_first=True, norm_first=True)
        self.head = nn.Linear(width, vocabulary)

    def embed(self, words):
        return self.words(words) + self.places.weight[: words.shape[1]]

    def forward(self, source, written):
        """For each word that has been written, scores for the next: (N, length, vocabulary)."""
        masks = dict(src_key_padding_mask=source == PAD, memory_key_padding_mask=source == PAD, tgt_is_causal=True)
        return self.head(self.transformer(self.embed(source), self.embed(written), **masks))

    @kt.no_grad()
    def translate(self, source):
        """Write the likeliest word, again and again. The result is laid out as `numbered` lays out the targets."""
        written, done = np.full((len(source), 1), START), np.zeros(len(source), bool)
        while not done.all() and written.shape[1] < LONGEST + 2:
            word = np.where(done, PAD, self(source, written)[:, -1].argmax(1))
            written, done = np.column_stack([written, word]), done | (word == END)
        return np.pad(written, [(0, 0), (0, LONGEST + 2 - written.shape[1])])

    @kt.no_grad()
    def attention(self, source, written):
        """How much each written word attends to each of the source: the mean over the decoder's layers and heads."""
        maps = []

        def keep(layer, args, kwargs, _):  # the decoder does not ask for the weights, so ask again
            maps.append(layer.forward(*args, **kwargs | {"need_weights": True})[1])

        layers = [layer.multihead_attn for layer in self.transformer.decoder.layers]
        handles = [layer.register_forward_hook(keep, with_kwargs=True) for layer in layers]
        self(source[None], written[None])
        for handle in handles:
            handle.remove()
        return np.concatenate(maps).mean(0)


def decompositions():
    for character in map(chr, range(sys.maxunicode + 1)):
        if unicodedata.decomposition(character) and not (name := unicodedata.name(character)).startswith("CJK"):
            parts = [unicodedata.name(part) for part in unicodedata.normalize("NFKD", character)]
            if not any(part.startswith("CJK") for part in parts):  # whose names are only numbers
                yield name, " + ".join(parts)


def numbered(pairs):
    """The vocabulary, and the padded sources and targets."""
    vocabulary = ["<pad>", "<start>", "<end>", *sorted({word for pair in pairs for side in pair for word in side})]
    number = {word: i for i, word in enumerate(vocabulary)}
    sources, targets = np.full((2, len(pairs), LONGEST + 2), PAD)
    for i, (source, target) in enumerate(pairs):
        sources[i, : len(source)] = [number[word] for word in source]
        targets[i, : len(target) + 2] = [START, *[number[word] for word in target], END]
    return np.array(vocabulary), sources, targets


def trimmed(rows):
    """Without the columns that hold only padding."""
    return rows[..., : np.count_nonzero(rows != PAD, -1).max()]


def draw(weights, source, written, path):
    figure, axes = plt.subplots(figsize=(6.5, 6.5), layout="constrained")
    figure.colorbar(axes.imshow(weights, cmap="Blues", vmin=0), label="attention", shrink=0.6)
    axes.set_xticks(range(len(source)), source, rotation=45, ha="right", rotation_mode="anchor")
    axes.set_yticks(range(len(written)), written)
    axes.set(xlabel="word read", ylabel="word written", title="A held-out pair")
    figure.savefig(path, dpi=110)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", nargs="?", type=Path, help="a UTF-8 file; columns after the second are ignored")
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("-o", "--output", default="seq2seq.png")
    options = parser.parse_args()

    try:
        lines = options.pairs and [line.split("\t")[:2] for line in options.pairs.read_text("utf-8-sig").splitlines()]
    except (OSError, UnicodeDecodeError) as error:
        parser.error(f"cannot read {options.pairs} as UTF-8 text: {error}")
    lines = lines if options.pairs else decompositions()
    pairs = dict.fromkeys(tuple(tuple(re.findall(r"[\w-]+|\S", side.lower())) for side in line) for line in lines)
    pairs = [pair for pair in pairs if len(pair) == 2 and all(0 < len(side) <= LONGEST for side in pair)]
    if len(pairs) < 10:
        parser.error(f"needs at least 10 lines with 1 to {LONGEST} words on each side of a tab, got {len(pairs)}")
    vocabulary, sources, targets = numbered(pairs)
    held_out, train = np.split(np.random.default_rng(0).permutation(len(pairs)), [min(len(pairs) // 10, 500)])

    kt.seed(0)
    model, batches = Translator(len(vocabulary)), kt.data.Batches(train, batch_size=32, shuffle=True)
    optimizer = optimizers.AdamW(model.parameters(), weight_decay=0.1)
    schedule = optimizers.OneCycleLR(optimizer, 5e-3, options.epochs * len(batches))
    for _ in range(options.epochs):
        for (rows,) in batches:
            source, target = trimmed(sources[rows]), trimmed(targets[rows])
            loss = F.cross_entropy(model(source, target[:, :-1]).swapaxes(1, 2), target[:, 1:], ignore_index=PAD)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()

    written = model.eval().translate(trimmed(sources[held_out]))
    is_right = (written == targets[held_out]).all(1)
    print(f"{len(pairs)} pairs; share of the held-out ones that are right in every word: {is_right.mean():.3f}")
    shown = np.argmax(is_right * (sources[held_out] != PAD).sum(1))  # the longest of those
    source, target = trimmed(sources[held_out[shown]]), trimmed(written[shown])
    print(*vocabulary[source], "->", *vocabulary[target[1:-1]])
    draw(model.attention(source, target[:-1]), vocabulary[source], vocabulary[target[1:]], options.output)


if __name__ == "__main__":
    main()
