"""Scripts that refuse to run as they are given, before they train."""

from tests.linting import lint_file, lint_text

HEAD = "import argparse, sys, torch, elsewhere\n"
LOOP = """
    optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
    for x in elsewhere.data():
        loss = model(x)
        optimizer.zero_grad()
        loss.backward()
        print(loss.cpu().numpy())
        optimizer.step()
"""


def test_the_flag_that_a_script_asks_for_is_given_though_it_was_read_long_before():
    others = "".join(f"    if elsewhere.flag{n}:\n        count = {n}\n" for n in range(8))
    text = f"""{HEAD}
def main(args):
    if args.train:
        print("training")
{others}
    if not args.train:
        raise ValueError("there is nothing to do")
    model = elsewhere.load()
{LOOP}
parser = argparse.ArgumentParser()
parser.add_argument("--train", action="store_true")
main(parser.parse_args())
"""
    assert [each.code for each in lint_text(text)] == ["AG301"]


def test_a_module_that_exits_without_a_gpu_does_not_end_the_analysis(tmp_path):
    (tmp_path / "building.py").write_text(f"""{HEAD}
def build():
    if not torch.cuda.is_available():
        sys.exit(1)
    return torch.nn.Linear(3, 1)
""")
    (tmp_path / "train.py").write_text(f"""{HEAD}
from building import build
if __name__ == "__main__":
    model = build()
{LOOP}""")
    assert [each.code for each in lint_file(tmp_path / "train.py")] == ["AG301"]
