"""Trains ResNet-50 on noise, and prints its mean seconds a step. Usage: resnet50.py SECONDS|tiny

Each step uploads a batch from pinned memory that no earlier step had, as a data loader does.
The warm-up outlasts the recorder's stock for large uploads, so this is the steady state.
"""

import sys
import time

import torch
from torch import nn

PUBLISHED_PARAMETERS = 25_557_032
MOST_STEPS = 100_000


def normalised(inputs, outputs, size, stride=1):
    convolution = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs))


class Bottleneck(nn.Module):
    def __init__(self, inputs, width, stride):
        super().__init__()
        self.narrow = normalised(inputs, width, 1)
        self.spatial = normalised(width, width, 3, stride)
        self.widen = normalised(width, 4 * width, 1)
        changes_shape = inputs != 4 * width or stride > 1
        self.shortcut = normalised(inputs, 4 * width, 1, stride) if changes_shape else nn.Identity()

    def forward(self, x):
        y = self.widen(self.spatial(self.narrow(x).relu_()).relu_())
        return (y + self.shortcut(x)).relu_()


def resnet50(base=64, classes=1000):
    layers = [normalised(3, base, 7, 2), nn.ReLU(inplace=True), nn.MaxPool2d(3, 2, 1)]
    inputs = base
    for stage, blocks in enumerate((3, 4, 6, 3)):
        for block in range(blocks):
            layers.append(Bottleneck(inputs, base << stage, 2 if stage and not block else 1))
            inputs = 4 * base << stage
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, classes))


def main(duration):
    with torch.device("meta"):
        assert sum(each.numel() for each in resnet50().parameters()) == PUBLISHED_PARAMETERS
    is_tiny = duration == "tiny"
    base, classes, batch, side, warm_up = (2, 4, 2, 32, 0) if is_tiny else (64, 1000, 64, 224, 50)
    torch.manual_seed(0)
    torch.backends.cudnn.benchmark = not is_tiny
    model = resnet50(base, classes).cuda().to(memory_format=torch.channels_last)
    optimiser = torch.optim.SGD(model.parameters(), lr=0.001, momentum=0.9)
    size = batch * side * side * 3
    pixels = torch.randn(size + 3 * MOST_STEPS).pin_memory()
    labels = torch.randint(classes, (batch + MOST_STEPS,)).pin_memory()

    def step(number):
        images = pixels[3 * number :][:size].cuda(non_blocking=True)
        images = images.view(batch, side, side, 3).permute(0, 3, 1, 2)
        with torch.autocast("cuda", enabled=not is_tiny):
            wanted = labels[number:][:batch].cuda(non_blocking=True)
            loss = nn.functional.cross_entropy(model(images), wanted)
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()

    for number in range(warm_up):
        step(number)
    torch.cuda.synchronize()
    start, steps = time.perf_counter(), 0
    while not steps or (not is_tiny and time.perf_counter() - start < float(duration)):
        step((warm_up + steps) % MOST_STEPS)
        steps += 1
    torch.cuda.synchronize()
    print((time.perf_counter() - start) / steps)


if __name__ == "__main__":
    main(sys.argv[1])
