"""The training problem that ranks.f90 and scenarios.py share."""

import torch
from torch import nn

SAMPLES, STEPS, RATE, MAX_NORM = 11, 12, 0.05, 0.1


def network(seed=0, middle=nn.Tanh, kind=torch.float64):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(3, 7), middle(), nn.Linear(7, 2)).to(kind)


def data(kind=torch.float64):
    numbers = torch.Generator().manual_seed(1)
    return [torch.randn(SAMPLES, width, generator=numbers).to(kind) for width in (3, 2)]


def shard(rank, size):
    """They grow with the rank. The first of four is empty."""
    return slice(SAMPLES * rank**2 // size**2, SAMPLES * (rank + 1) ** 2 // size**2)


def flat(tensors):
    """In Fortran's order."""
    return torch.cat([tensor.detach().t().flatten() for tensor in tensors])


def train_alone():
    """PyTorch's parameters after training on the joined batch, and then its last loss."""
    net, (x, y) = network(), data()
    optimizer = torch.optim.Adam(net.parameters(), RATE)
    for _ in range(STEPS):
        optimizer.zero_grad()
        loss = nn.functional.mse_loss(net(x), y)
        loss.backward()
        nn.utils.clip_grad_norm_(net.parameters(), MAX_NORM)
        optimizer.step()
    return flat([*net.parameters(), loss])
