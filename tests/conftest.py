import os
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=40, database=None
)
settings.load_profile("seeded")
os.environ["TQDM_DISABLE"] = "1"


@pytest.fixture(autouse=True)
def data_dir(monkeypatch):
    """Keep every test away from the user's data and cache."""
    with TemporaryDirectory() as data, TemporaryDirectory() as cache:
        monkeypatch.setenv("FSL_DATA_DIR", data)
        monkeypatch.setenv("FSL_CACHE_DIR", cache)
        yield Path(data).resolve()


@pytest.fixture(scope="session")
def timm_model(tmp_path_factory):
    """The name of a tiny timm model on disk, so that `pretrained` needs no network."""
    import timm
    import torch
    from timm.models._hub import save_for_hf

    folder = tmp_path_factory.mktemp("model")
    torch.manual_seed(0)
    save_for_hf(timm.create_model("test_resnet"), folder, safe_serialization=True)
    return f"local-dir:{folder}"
