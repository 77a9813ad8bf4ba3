"""A small language model in plain PyTorch. It draws nothing, so that it prints the same wherever it runs."""

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.conv = nn.Embedding(16, 32), nn.Conv1d(32, 32, 3, padding=2)
        self.block = nn.TransformerEncoderLayer(32, 4, 64, dropout=0.0, batch_first=True)
        self.head = nn.Linear(32, 16)

    def forward(self, tokens):
        x = self.conv(self.embed(tokens).transpose(1, 2))[..., :-2].transpose(1, 2)
        return self.head(self.block(x, nn.Transformer.generate_square_subsequent_mask(x.size(1))))


model = Model()
for p in model.parameters():
    p.data.copy_(0.2 * torch.arange(p.numel()).double().square().sin().view_as(p))
text = torch.tensor([[(i * j + i) % 16 for j in range(13)] for i in range(64)])
optimizer = torch.optim.SGD(model.parameters(), lr=0.3, momentum=0.9)
for _ in range(3):
    for x, y in DataLoader(TensorDataset(text[:, :-1], text[:, 1:]), batch_size=16, num_workers=1):
        loss = F.cross_entropy(model(x).view(-1, 16), y.reshape(-1))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print(loss.item())

scores = model(text[:2, :5])[:, -1]
for found in (
    *(scores.argmax(), scores.max(1).indices, scores.topk(2).indices, scores.argsort(), scores.cummax(1).indices),
    *((text > 3).sum(), (text > 3).cumsum(1), text.nonzero(), text.unique(), text[0].bincount(), text.count_nonzero()),
    *(text.repeat_interleave(text[:, 0] % 2, 0), text.take(text[0]), text.gather(1, text % 3), F.one_hot(text)),
    *(
        torch.bucketize(scores.contiguous(), torch.ones(1)),
        torch.multinomial(scores.exp(), 1),
        torch.where(text > 0)[0],
    ),
    next(iter(DataLoader([1, 2]))),
):
    print(found.dtype, *found.shape)
