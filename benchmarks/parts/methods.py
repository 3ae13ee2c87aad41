"""Every other method beside its peer, on small images and on ten times the pixels."""

from pathlib import Path

from .race import Job, ask

SIZES = (32, 104)
PEERS = {
    "matching": "a literal version",
    "relation": "easyfsl",
    "simpleshot": "easyfsl",
    "baseline": "a literal version",
    "baseline++": "easyfsl",
    "maml": "higher",
    "gnn": "a literal version",
    "dn4": "a literal version",
    "fan": "a literal version",
    "wpnet": "a literal version",
    "mmbogec": "e2cnn",
    "mcp": "a literal version",
    "cmtl": "a literal version",
}
# These spend their time on each episode, not on each image, so a few episodes suffice.
SLOW_EPISODES = ("relation", "maml", "gnn", "dn4", "mcp", "mmbogec")


def episodes(method: str, size: int) -> int:
    """Return how many episodes to time. CMTL's have a part of their own."""
    if method == "cmtl":
        return 0
    count = 100 if size == min(SIZES) else 20
    return count // 4 if method in SLOW_EPISODES else count


def measure(scratch: Path) -> Job:
    cases = [(name, size, episodes(name, size)) for name in PEERS for size in SIZES]
    ours = ask({"side": "our_methods", "cases": cases})["cases"]
    theirs = ask({"side": "peer_methods", "cases": cases})["cases"]
    rows = []
    for (name, size, count), own, peer in zip(cases, ours, theirs, strict=True):
        # e2cnn stores a filter in a smooth basis, which has fewer weights.
        if name != "mmbogec" and abs(own["parameters"] / peer["parameters"] - 1) > 0.02:
            raise SystemExit(f"The two networks of {name} differ: {own} and {peer}.")
        row = {"method": name, "against": PEERS[name], "size": size, "episodes": count}
        rows.append(row | {"fsl_core": own, "peer": peer})
    return {"rows": rows}
