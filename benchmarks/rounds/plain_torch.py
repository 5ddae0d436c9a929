"""rarefed's small network and its local training, as one would write them in torch alone."""

import torch
from torch import nn

EPOCHS, BATCH, RATE = 5, 128, 0.1


def network():
    first = [nn.Conv2d(1, 16, 5, 2), nn.MaxPool2d(2), nn.ReLU(inplace=True)]
    second = [nn.Conv2d(16, 32, 3), nn.ReLU(inplace=True), nn.Flatten()]
    dense = [nn.Linear(512, 64), nn.ReLU(inplace=True), nn.Linear(64, 10)]
    return nn.Sequential(*first, *second, *dense).to(memory_format=torch.channels_last)


def as_tensors(pixels, labels):
    images = (torch.from_numpy(pixels).reshape(-1, 1, 28, 28) / 255 - 0.13) / 0.31
    return images, torch.from_numpy(labels).long()


def train(model, images, labels, epochs=EPOCHS, batch=BATCH):
    optimizer = torch.optim.SGD(model.parameters(), RATE)
    for _ in range(epochs):
        for rows in torch.randperm(len(labels)).split(batch):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images[rows]), labels[rows]).backward()
            optimizer.step()
