"""Attention, transformers, recurrences and embeddings on the samples from PyTorch's own test suite."""

import pytest

import kaiten.functions as F
from kaiten import nn
from tests.nn.operator_samples import check_layer, check_operator

LOOSER = {"does not match weight dtype": "the input is cast", "should be of type bool": "its truth is taken"}


def test_attention():
    random = {"the draws differ": lambda *_, dropout_p=0, **__: dropout_p > 0}
    check_operator("nn.functional.scaled_dot_product_attention", skipped=random)


def test_embedding():
    check_operator("nn.functional.embedding", lambda weight, indices: F.embedding(indices, weight))


@pytest.mark.parametrize("name", ["MultiheadAttention", "Transformer", "RNNCell", "GRUCell", "LSTMCell", "Embedding"])
def test_layers(name):
    check_layer(name, training=False)


@pytest.mark.parametrize("name", ["RNN", "GRU", "LSTM"])
def test_recurrent_layers(name):
    check_layer(name, training=False, accepted=LOOSER)


@pytest.mark.parametrize("name", ["TransformerEncoderLayer", "TransformerDecoderLayer"])
def test_layers_that_take_an_activation(name):
    def layer(*args, **kwargs):
        return getattr(nn, name)(*[getattr(F, x.__name__) if callable(x) else x for x in args], **kwargs)

    check_layer(name, layer, training=False)


def test_encoder():
    def encoder(their, count):
        attention, activation = their.self_attn, getattr(F, their.activation.__name__)
        sizes = attention.embed_dim, attention.num_heads, their.linear1.out_features
        options = their.norm1.eps, attention.batch_first, their.norm_first, their.linear1.bias is not None
        return nn.TransformerEncoder(nn.TransformerEncoderLayer(*sizes, their.dropout.p, activation, *options), count)

    check_layer("TransformerEncoder", encoder, training=False)
