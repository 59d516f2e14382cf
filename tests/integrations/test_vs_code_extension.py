"""The extension under Node, with stand-ins for VS Code and for the client library."""

import json
import os
import shutil
import subprocess
import zipfile

import pytest
from integration_support import ROOT, needs, recipe, run

EXTENSION = ROOT / "autolint/editors/vscode"
HOST = """
const events = [], settings = JSON.parse(process.argv[2]);
let onChange;
const standIns = {
  vscode: {
    window: { showErrorMessage: (text) => events.push(text) },
    workspace: {
      getConfiguration: (section) => ({ get: (key) => settings[`${section}.${key}`] }),
      onDidChangeConfiguration: (listener) => { onChange = listener; },
    },
  },
  "vscode-languageclient/node": { LanguageClient: class {
    constructor(name, server) { this.command = [server.command, ...server.args].join(" "); }
    async start() {
      if (this.command.startsWith("missing")) throw new Error();
      events.push(this.command);
      this.running = true;
    }
    isRunning() { return this.running; }
    async stop() { events.push("stop"); }
  } },
};
const Module = require("module"), load = Module._load;
Module._load = (name, ...rest) => standIns[name] ?? load(name, ...rest);
(async () => {
  const extension = require(process.argv[1]);
  await extension.activate({ subscriptions: [] });
  for (const path of ["missing", "/opt/autolint"]) {
    settings["autolint.path"] = path;
    await onChange({ affectsConfiguration: (name) => name === "autolint.path" });
  }
  await onChange({ affectsConfiguration: () => false });
  await extension.deactivate();
  console.log(JSON.stringify(events));
})();
"""


@needs("node")
def test_it_starts_the_server_that_the_setting_names(tmp_path):
    manifest = json.loads((EXTENSION / "package.json").read_text("utf-8"))
    declared = manifest["contributes"]["configuration"]["properties"]
    defaults = json.dumps({name: each["default"] for name, each in declared.items()})
    events = json.loads(run("node", "-e", HOST, EXTENSION, defaults, cwd=tmp_path).stdout)
    assert "autolint.path" in events.pop(2)
    assert events == ["autolint --server", "stop", "/opt/autolint --server", "stop"]


@needs("npm")
@pytest.mark.skipif("PACKAGE_EXTENSION" not in os.environ, reason="needs the npm registry")
def test_it_packages_as_the_manual_says(tmp_path):
    folder = tmp_path / EXTENSION.relative_to(ROOT)
    shutil.copytree(EXTENSION, folder, ignore=shutil.ignore_patterns("node_modules", "*.vsix"))
    *commands, install = recipe("sh", "npm run package").splitlines()
    subprocess.run(["sh", "-ec", "\n".join(commands)], cwd=tmp_path, check=True, timeout=600)
    files = zipfile.ZipFile(folder / install.split()[-1]).namelist()
    assert "extension/extension.js" in files
    assert "extension/node_modules/vscode-languageclient/node.js" in files
    assert not (folder / "package-lock.json").exists()
