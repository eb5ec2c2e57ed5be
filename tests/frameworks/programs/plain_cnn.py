"""examples/fashion_mnist_torch.py as a loop over epochs, without Steward."""

import torch
from common import digest
from fashion_mnist_torch import (
    make_loader,
    make_model,
    measure_accuracy,
    parse_arguments,
    read_split,
)

if __name__ == "__main__":
    args = parse_arguments()
    torch.manual_seed(0)
    loader, model = make_loader(args.data), make_model()
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.005, args.epochs * len(loader))
    for _ in range(args.epochs):
        for images, labels in loader:
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(model(images / 255), labels).backward()
            optimizer.step()
            schedule.step()
    print(f"test accuracy: {measure_accuracy(model, *read_split(args.data, 't10k')):.4f}")
    print("result:", digest(model, optimizer, schedule))
