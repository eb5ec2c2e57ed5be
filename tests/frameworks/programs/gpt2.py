"""Hugging Face's GPT-2 in bfloat16, with tied weights, dropout, a schedule, and gradients that
accumulate over steps."""

import itertools

import steward
import torch
from common import digest, make_parser
from torch.utils.data import DataLoader
from transformers import GPT2Config, GPT2LMHeadModel, get_cosine_schedule_with_warmup

ACCUMULATION = 3
SAVE_STEPS = 2  # so that most checkpoints have gradients
TOKENS, LENGTH = 64, 12


def make_model():
    sizes = {"vocab_size": TOKENS, "n_positions": LENGTH, "n_embd": 16, "n_layer": 2, "n_head": 2}
    model = GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))
    return model.to(torch.bfloat16)


def main():
    parser = make_parser(steps=12)
    parser.add_argument("--pretrained", help="a folder from save_pretrained()")
    args = parser.parse_args()
    torch.manual_seed(0)
    counting = (torch.randint(TOKENS, (42, 1)) + torch.arange(LENGTH)) % TOKENS
    loader = DataLoader(counting, batch_size=4, shuffle=True)
    model = make_model()
    if args.plain and args.pretrained:
        model = GPT2LMHeadModel.from_pretrained(args.pretrained).train()
    torch.manual_seed(1)
    optimizer = torch.optim.AdamW(model.parameters(), lr=0.01)
    schedule = get_cosine_schedule_with_warmup(optimizer, 2, args.steps // ACCUMULATION + 1)

    def train(step, tokens):
        loss = model(tokens, labels=tokens).loss
        (loss / ACCUMULATION).backward()
        if (step + 1) % ACCUMULATION == 0:
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
        return loss

    if args.plain:
        epochs = itertools.chain.from_iterable(itertools.repeat(loader))
        for step in range(args.steps):
            train(step, next(epochs))
    else:
        start = args.pretrained and steward.WarmStart(
            f"{args.pretrained}/model.safetensors", add_prefix="model/"
        )
        options = {"last_step": args.steps, "save_steps": SAVE_STEPS, "warm_start": start}
        with steward.Loop("run", **options) as loop:
            loop.track(model=model, optimizer=optimizer, schedule=schedule)
            batches = loop.batches(loader)
            for step in loop:
                loop.loss(train(step, next(batches)))
    assert model.lm_head.weight is model.transformer.wte.weight
    print("trained:", digest(model))
    print("result:", digest(model, optimizer, schedule, torch.get_rng_state()))


if __name__ == "__main__":
    main()
