"""Networks of the kinds that users export, each with the shape of one sample."""

import torch
from torch import nn
from torch.nn import functional


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.lstm, self.head = nn.LSTM(3, 5, 2, batch_first=True), nn.Linear(5, 2)

    def forward(self, x):
        return self.head(self.lstm(x)[0][:, -1])


class UNet(nn.Module):
    def __init__(self):
        super().__init__()
        self.top = nn.Sequential(nn.Conv2d(1, 4, 3, padding=1), nn.GroupNorm(2, 4), nn.ReLU())
        self.bottom = nn.Sequential(nn.MaxPool2d(2), nn.Conv2d(4, 6, 3, padding=1), nn.SiLU())
        self.up, self.head = nn.ConvTranspose2d(6, 3, 2, 2), nn.Conv2d(13, 1, 1)

    def forward(self, x):
        top = self.top(x)
        bottom = self.bottom(top)
        smooth = functional.interpolate(bottom, scale_factor=2.0, mode="bilinear")
        return self.head(torch.cat([top, self.up(bottom), smooth], 1))


class FourierOperator(nn.Module):
    def __init__(self):
        super().__init__()
        self.lift, self.mix = nn.Conv1d(1, 4, 1), nn.Conv1d(4, 4, 1)
        self.project = nn.Conv1d(4, 1, 1)
        self.modes = nn.Parameter(torch.randn(4, 4, 3, 2) / 4)

    def forward(self, x):
        x = self.lift(x)
        spectrum = torch.fft.rfft(x)
        kept = torch.zeros_like(spectrum)
        modes = torch.view_as_complex(self.modes)
        kept[:, :, :3] = torch.einsum("bix,iox->box", spectrum[:, :, :3], modes)
        return self.project(functional.gelu(torch.fft.irfft(kept, n=x.size(-1)) + self.mix(x)))


def perceptron():
    return nn.Sequential(nn.Linear(3, 7), nn.Tanh(), nn.Dropout(0.2), nn.Linear(7, 2))


def convolutional():
    layers = nn.Conv2d(2, 3, 3, bias=False), nn.BatchNorm2d(3), nn.ReLU(), nn.AdaptiveAvgPool2d(2)
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(12, 2))


ARCHITECTURES = {
    "mlp": (perceptron, (3,)),
    "cnn": (convolutional, (2, 6, 5)),
    "lstm": (Recurrent, (4, 3)),
    "transformer": (lambda: nn.TransformerEncoderLayer(6, 2, 8, batch_first=True), (4, 6)),
    "unet": (UNet, (1, 6, 4)),
    "fno": (FourierOperator, (1, 10)),
}
