"""Trains a convolutional network on Fashion-MNIST with PyTorch.

    python fashion_mnist_torch.py runs/cnn

Stop it or kill it at any moment, and run it again. It ends with the same weights.
"""

import argparse
import gzip
import struct
from pathlib import Path

import steward
import torch
from torch import Tensor, nn
from torch.optim.lr_scheduler import OneCycleLR
from torch.utils.data import DataLoader

SIDE = 28
BATCH_SIZE = 128


def read_idx(path: Path) -> Tensor:
    data = bytearray(gzip.decompress(path.read_bytes()))
    rank = data[3]
    shape = struct.unpack_from(f">{rank}I", data, 4)
    return torch.frombuffer(data, dtype=torch.uint8, offset=4 + 4 * rank).view(shape)


def read_split(directory: Path, split: str) -> tuple[Tensor, Tensor]:
    images = read_idx(directory / f"{split}-images-idx3-ubyte.gz")
    labels = read_idx(directory / f"{split}-labels-idx1-ubyte.gz")
    return images.unsqueeze(1), labels.long()


class Augmented:
    """Shifts each image by up to a pixel, and mirrors some."""

    def __init__(self, images: Tensor, labels: Tensor) -> None:
        self.images, self.labels = nn.functional.pad(images, (1, 1, 1, 1)), labels

    def __len__(self) -> int:
        return len(self.labels)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        top, left, mirror = torch.randint(3, (3,)).tolist()
        image = self.images[index, :, top : top + SIDE, left : left + SIDE]
        return image.flip(-1) if mirror == 0 else image, self.labels[index]


def make_loader(directory: Path) -> DataLoader:
    data = Augmented(*read_split(directory, "train"))
    return DataLoader(data, BATCH_SIZE, shuffle=True, num_workers=2)


def make_model() -> nn.Module:
    def block(inputs: int, outputs: int) -> nn.Module:
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        return nn.Sequential(convolution, nn.MaxPool2d(2), nn.BatchNorm2d(outputs), nn.ReLU())

    model = nn.Sequential(
        block(1, 16),
        block(16, 32),
        nn.Flatten(),
        nn.Linear(32 * (SIDE // 4) ** 2, 128),
        nn.ReLU(),
        nn.Dropout(0.2),
        nn.Linear(128, 10),
    )
    return model.to(memory_format=torch.channels_last)


def measure_accuracy(model: nn.Module, images: Tensor, labels: Tensor) -> float:
    model.eval()
    with torch.no_grad():
        guesses = torch.cat([model(part / 255).argmax(1) for part in images.split(BATCH_SIZE)])
    model.train()
    return float((guesses == labels).float().mean())


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Trains a classifier on Fashion-MNIST.")
    parser.add_argument("logdir", type=Path, help="the run directory")
    parser.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--epochs", type=int, default=3)
    parser.add_argument("--save-steps", type=int, help="by default, saves go by the clock")
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    torch.manual_seed(0)
    loader, test_set = make_loader(args.data), read_split(args.data, "t10k")
    last_step = args.epochs * len(loader)
    model = make_model()
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = OneCycleLR(optimizer, max_lr=0.005, total_steps=last_step)

    with steward.Loop(args.logdir, last_step=last_step, save_steps=args.save_steps) as loop:
        loop.hparams({"epochs": args.epochs}, fixed="epochs")  # the schedule depends on it
        loop.track(model=model, optimizer=optimizer, schedule=schedule)
        batches = loop.batches(loader)
        for _ in loop:
            images, labels = next(batches)
            loss = nn.functional.cross_entropy(model(images / 255), labels)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            schedule.step()
            loop.loss(loss)
            if batches.taken == len(loader):
                loop.scalar("accuracy", measure_accuracy(model, *test_set))

    print(f"test accuracy: {measure_accuracy(model, *test_set):.4f}")


if __name__ == "__main__":
    main()
