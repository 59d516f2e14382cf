// Starts `autolint --server`, and starts it anew when the setting of its path changes.
const vscode = require("vscode");
const { LanguageClient } = require("vscode-languageclient/node");

let client;

async function start() {
  const command = vscode.workspace.getConfiguration("autolint").get("path");
  const places = [{ scheme: "file" }, { scheme: "untitled" }, { notebook: "jupyter-notebook" }];
  const documentSelector = places.map((place) => ({ ...place, language: "python" }));
  client = new LanguageClient("autolint", { command, args: ["--server"] }, { documentSelector });
  try {
    await client.start();
  } catch {
    vscode.window.showErrorMessage(
      `Could not start "${command} --server". Install autolint with its server extra, ` +
        "or set autolint.path.",
    );
  }
}

async function stop() {
  if (client?.isRunning()) await client.stop();
}

exports.activate = (context) => {
  const restart = async (change) => {
    if (!change.affectsConfiguration("autolint.path")) return;
    await stop();
    await start();
  };
  context.subscriptions.push(vscode.workspace.onDidChangeConfiguration(restart));
  return start();
};

exports.deactivate = stop;
