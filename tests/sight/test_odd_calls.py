"""A call that the library itself would refuse does not stop the analysis."""

import pytest

from tests.linting import lint_text

CALLEES = """getattr vars eval __import__ issubclass open dict.get dict.__getitem__ Own Own().get
    importlib.import_module pydoc.locate pathlib.Path os.path.join os.path.dirname yaml.safe_load
    json.load easydict.EasyDict munch.munchify yacs.config.CfgNode().merge_from_file Kind
    omegaconf.OmegaConf.merge omegaconf.OmegaConf.create hydra.main hydra.utils.instantiate
    mmengine.Config.fromfile mmengine.MODELS.build mmengine.MODELS.register_module
    mmcv.build_from_cfg mmengine.Registry argparse.ArgumentParser
    parser.add_argument parser.add_subparsers().add_parser
    click.option click.command click.Choice typer.Option typer.Typer().command tyro.cli
    absl.flags.DEFINE_enum timm.create_model timm.models.register_model timm.utils.NativeScaler()
    torchvision.ops.MLP torch_geometric.nn.MessagePassing().propagate diffusers.DDIMScheduler().step
    torchmetrics.Accuracy() "{}{0}".format "a".join "a".replace text.split""".split()
ARGUMENTS = (
    "", "None", "'a', 'b', 3, None", "cycle, cycle", "[cycle], **unknown", "*unknown", "Own, Kind",
    "text, text", "'--x', choices=3, default=cycle, action=[], dest=1", "'\\0.yaml'", "'..', b'a'",
)  # fmt: skip
PROLOGUE = """
import absl, argparse, click, diffusers, easydict, enum, hydra, importlib, json, mmcv, mmengine
import munch, omegaconf, os, pathlib, pydoc, timm, torch, torch_geometric, torchmetrics
import torchvision, typer, tyro, yacs, yaml
class Own(dict): pass
class Kind(enum.Enum): A = enum.auto()
cycle = {"type": "a"}
cycle["self"] = cycle
parser = argparse.ArgumentParser()
parser.add_argument("--text", default="a.b")
text = parser.parse_args().text
"""
EPILOGUE = "parser.parse_args()\ntorch.ones(2, requires_grad=True).numpy()\n"


@pytest.mark.parametrize("callee", CALLEES)
def test_a_later_bug_is_found(callee):
    calls = "".join(f"{callee}({each})\n{callee}({each})({each})\n" for each in ARGUMENTS)
    assert [each.code for each in lint_text(PROLOGUE + calls + EPILOGUE)] == ["AG301"]
