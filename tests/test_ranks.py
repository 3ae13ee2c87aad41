"""Two CPU processes under torchrun, on loopback, give what one process gives."""

import json
import os
import subprocess
import sys

import pytest
from helpers import tiny_recipe
from hypothesis import given
from hypothesis import strategies as st

from fsl_core import read_record, run
from fsl_core.system.ranks import Rank

# The real command line, with a short list of experiments. KILL names a function at
# whose third call the second process dies; every call is logged.
SCRIPT = """
import os, signal, sys
from fsl_core import cli
from fsl_core.experiments.experiment import Experiment
from fsl_core.jobs import evaluator, training

tiny = dict(image_size=16, steps=8, validations=4, val_episodes=4, test_episodes=6)
run = "protonet", "glyphs", "quick"
cli.commands.EXPERIMENTS = [
    Experiment(f"e{n}", "", *run, tiny | {"seed": n}) for n in range(3)
]
evaluator.SAVE_SECONDS, calls = 0, []

def watch(owner, name):
    function = getattr(owner, name)
    def watched(*args):
        calls.append(name)
        if os.environ.get("RANK") == "1":
            if name == os.environ.get("KILL") and calls.count(name) == 3:
                os.kill(os.getpid(), signal.SIGKILL)
            if name == "score":
                print("scoring from", args[2], file=sys.stderr)
        return function(*args)
    setattr(owner, name, watched)

watch(training, "save_checkpoint")
watch(evaluator.Evaluator, "score")
sys.exit(cli.main())
"""


@pytest.fixture
def fsl(tmp_path):
    script = tmp_path / "fsl.py"
    script.write_text(SCRIPT)

    def launch(processes, *words, kill=""):
        torchrun = ["-m", "torch.distributed.run", f"--nproc-per-node={processes}"]
        loopback = [
            "--rdzv-backend=c10d",
            "--rdzv-endpoint=127.0.0.1:0",
            "--local-addr=127.0.0.1",
        ]
        start = [
            sys.executable,
            *(torchrun + loopback if processes > 1 else []),
            script,
        ]
        local = {"OMP_NUM_THREADS": "1", "KILL": kill}
        local["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
        options = {
            "capture_output": True,
            "text": True,
            "cwd": tmp_path,
            "timeout": 600,
        }
        return subprocess.run(
            [*start, *words, "--device=cpu"], env=os.environ | local, **options
        )

    return launch


@given(total=st.integers(0, 50), count=st.integers(1, 9))
def test_the_shares_cover_everything_once(total, count):
    assert [i for n in range(count) for i in Rank(n, count).share(total)] == list(
        range(total)
    )


def test_a_shared_list_resumes_to_the_records_of_one_process(fsl, tmp_path):
    assert fsl(1, "reproduce", "--results=alone", "--work=w1").returncode == 0
    shared = "reproduce", "--results=shared", "--work=w2"
    assert fsl(2, *shared, kill="save_checkpoint").returncode != 0
    resumed = fsl(2, *shared)
    assert resumed.returncode == 0 and "Resuming from step 4" in resumed.stderr
    for name in ("e0", "e1", "e2"):
        first, second = (
            read_record(tmp_path / where / name) for where in ("alone", "shared")
        )
        assert first["weights_sha256"] == second["weights_sha256"]
        assert first["results"] == second["results"]


def test_a_shared_evaluation_resumes_to_the_result_of_one_process(fsl, tmp_path):
    run(tiny_recipe("baseline"), tmp_path / "trained", device="cpu")
    words = "evaluate", "trained", "--episodes=3001", "--json"
    alone = json.loads(fsl(1, *words).stdout)
    assert fsl(2, *words, kill="score").returncode != 0
    resumed = fsl(2, *words)
    assert json.loads(resumed.stdout) == alone | {"loss": pytest.approx(alone["loss"])}
    assert (
        "scoring from 2500" in resumed.stderr
        and "scoring from 1500" not in resumed.stderr
    )
