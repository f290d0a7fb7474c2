"""An encoder's training step on a GPU, beside a plain bfloat16 loop that samples there."""

from collections.abc import Iterator
from functools import partial

import torch

import iccl
from benchmarks.measure import Row, seconds
from iccl.deep import Encoder
from iccl.training import fit

#: d, c, depth, width, prompts and N. Each prompt has 32 queries.
SIZES = ((20, 5, 6, 128, 256, 200), (20, 10, 12, 256, 256, 500))
QUERIES = 32
ADAMW = partial(torch.optim.AdamW, lr=1e-3)


def ours(model: Encoder, prompts: int, length: int, steps: int) -> None:
    """`steps` steps through the public interface."""
    assert model.dim
    tasks = iccl.GaussianMixtures(model.dim, model.classes)
    sizes: dict = {"prompt_length": length, "prompts": prompts, "queries": QUERIES, "steps": steps}
    fit(model, tasks, optimizer=ADAMW, clip=1.0, mixed_precision=True, **sizes)


def plain(model: Encoder, prompts: int, length: int, steps: int) -> None:
    """The same model and law, in one pass, with no checks and one wait at the end."""
    assert model.dim
    device, optimizer = model.embed.weight.device, ADAMW(model.parameters())
    for _ in range(steps):
        means = torch.randn(prompts, model.classes, model.dim, device=device)
        norms = means.norm(dim=-1, keepdim=True)
        means *= norms[:, :1] / norms
        y = torch.randint(model.classes, (prompts, length + QUERIES), device=device)
        x = means.take_along_dim(y[..., None], 1)
        x, q = (x + torch.randn_like(x)).split([length, QUERIES], 1)
        with torch.autocast(device.type, torch.bfloat16):
            logits = model.answer(model.embed(model.columns(x, y[:, :length], q)), length)
        loss = -((q @ means.mT).softmax(-1) * logits.float().log_softmax(-1)).sum(-1).mean()
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
    loss.item()


def rows(device: str = "cuda", sizes: tuple = SIZES, steps: int = 64) -> Iterator[Row]:
    """One row for each size. A step's time is the difference of two runs, so set-up cancels."""
    for d, c, depth, width, prompts, N in sizes:
        jobs = [
            partial(
                loop,
                Encoder(dim=d, classes=c, depth=depth, width=width, heads=4).to(device),
                prompts,
                N,
                count,
            )
            for loop in (ours, plain)
            for count in (steps // 4, steps + steps // 4)
        ]
        short, long, plain_short, plain_long = seconds(*jobs, rounds=3)
        step, floor = (long - short) / steps, (plain_long - plain_short) / steps
        yield (
            f"Encoder's step on {device}, depth {depth}, width {width}, N = {N}, beside plain",
            f"{step / floor:.2f}× the time ({1e3 * step:.1f} ms, {1e3 * floor:.1f} ms)",
        )
