"""Write the files in this folder.

Run it with commit cca053c's `fsl_core` on PYTHONPATH.
"""

import json
import os
import tempfile
from pathlib import Path

import probe

from fsl_core import FewShotClassifier, make_recipe, provenance, recorded
from fsl_core.cli import main
from fsl_core.methods import METHODS

HERE = Path(__file__).parent
SHIPPED = [
    "protonet-omniglot",
    *(f"{m}-cifar-fs" for m in ("protonet", "wpnet", "mmbogec", "mcp")),
]
assert provenance.commit().startswith("cca053c")

os.environ["FSL_DATA_DIR"] = tempfile.mkdtemp()
probe.write_shades(Path(os.environ["FSL_DATA_DIR"]))
main([*probe.COMMAND, "--out", str(HERE / "finished")])
main([*probe.COMMAND, "--out", str(HERE / "unfinished"), "--time-limit", "0"])
(HERE / "unfinished/.lock").unlink(missing_ok=True)

photos = probe.photos(9)
classifier = FewShotClassifier(HERE / "finished", "cpu").fit(photos[:6], list("aabbcc"))
classifier.save(HERE / "classifier.fsl")

expected = {"classifier": classifier.predict_proba(photos[6:]).tolist()}
expected["shipped"] = {
    name: probe.scores(recorded(name).load_method(), 32) for name in SHIPPED
}
expected["methods"] = {}
for name in METHODS:
    if name == "pretrained":
        continue
    short = (
        {"tune_steps": 2, "head_epochs": 2, "tune_lr": 1e-3} if name == "cmtl" else {}
    )
    recipe = make_recipe(name, "glyphs", "quick", image_size=16, **short)
    method = probe.with_fixed_weights(recipe.build(classes=5))
    expected["methods"][name] = {
        "config": recipe.to_json(),
        "tensors": len(method.state_dict()),
        "scores": probe.scores(method, 16),
        "loss": probe.loss(method, 16),
    }
(HERE / "expected.json").write_text(json.dumps(expected) + "\n")
