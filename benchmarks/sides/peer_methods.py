"""Time a training step and test episodes of each method's peer.

The peers get their images from memory, and embed each test image only once.
"""

from typing import Any

import torch
from job import (
    QUERIES,
    SHOTS,
    TEST_EPISODES,
    WAYS,
    fastest,
    job,
    noise_images,
    reply,
)
from library_methods import FROM_LIBRARIES
from literal_methods import LITERAL, SUPPORTS, TRUTH
from torch import Tensor


def draw_episode(per_class: int) -> Tensor:
    """Return the rows of an episode's supports, and then of its queries."""
    members = torch.rand(WAYS, per_class).argsort()[:, : SHOTS + QUERIES]
    rows = members + per_class * torch.arange(WAYS)[:, None]
    return torch.cat([rows[:, :SHOTS].flatten(), rows[:, SHOTS:].flatten()])


def measure(name: str, size: int, episodes: int) -> dict[str, Any]:
    model = (LITERAL | FROM_LIBRARIES)[name](size)
    pixels, _ = noise_images(episodes, size)
    images = pixels.permute(0, 3, 1, 2).contiguous() / 255
    per_class = len(images) // WAYS
    optimizer = torch.optim.Adam(model.parameters())

    @torch.no_grad()
    def test() -> None:
        features = torch.cat([model.embed(batch) for batch in images.split(16)])
        for _ in range(episodes):
            episode = features[draw_episode(per_class)]
            scores = model.scores(episode[:SUPPORTS], episode[SUPPORTS:])
            (scores.argmax(1) == TRUTH).sum().item()

    def step() -> None:
        optimizer.zero_grad()
        model.loss(images[draw_episode(per_class)]).backward()
        optimizer.step()

    found: dict[str, Any] = {"parameters": sum(p.numel() for p in model.parameters())}
    if episodes:
        model.eval()
        found["test"] = fastest(test, least=1) * TEST_EPISODES / episodes
    model.train()
    return found | {"step": fastest(step)}


measure("matching", 16, 2)  # The first calls load libraries.
reply({"cases": [measure(*case) for case in job["cases"]]})
