"""`autolint --server`, driven over standard input and output by pygls's own client."""

import asyncio
import signal
import sys

import pytest
from integration_support import (
    CARRYING_MODEL,
    CRASHES_LIBCST,
    MENDED_MODEL,
    MODEL,
    NO_ZERO_GRAD,
    NUMPY_BUG,
    NUMPY_FIXED,
    ROOT,
    TRAINING_LOOP,
    write_two_files,
)
from lsp_client import Editor, applied, asynchronous, between, codes, connected
from lsprotocol import types
from pygls.exceptions import JsonRpcException


@asynchronous
async def test_a_session_of_typing(tmp_path):
    uri = (tmp_path / "never saved é.py").as_uri()
    async with connected() as editor:
        [found] = await editor.open(uri, NUMPY_BUG)
        assert (found.code, found.source, found.range.start.line) == ("AG301", "autolint", 4)
        assert found.severity == types.DiagnosticSeverity.Error
        assert "torch would raise" in found.message
        assert {note.location.uri for note in found.related_information} == {uri}
        assert await editor.fixes(types.Range(types.Position(0, 0), types.Position(0, 3))) == []

        # Half-typed code: the finding moves with its line, and offers no edit.
        editor.type("def f(\n" + NUMPY_BUG)
        [kept] = await editor.diagnostics()
        assert (kept.code, kept.range.start.line) == ("AG301", 5)
        assert await editor.fixes() == []
        editor.type(MODEL + "y = model(x).nu(\n")
        assert await editor.diagnostics() == []
        editor.save(uri)
        assert codes(await editor.diagnostics()) == ["AG001"]

        # A fix that is asked for straight after a keystroke fits the new text.
        editor.type("\n\n" + NUMPY_BUG)
        [fix] = await editor.fixes()
        assert fix.is_preferred
        assert applied("\n\n" + NUMPY_BUG, fix.edit.changes[uri]) == "\n\n" + NUMPY_FIXED
        assert codes(await editor.diagnostics()) == ["AG301"]

        for length in range(10):
            editor.type(NUMPY_FIXED + "#" * length)
        editor.type(NO_ZERO_GRAD)
        await editor.until(uri, ["AG401"])
        assert editor.latest.version == editor.version

        editor.text_document_did_close(types.DidCloseTextDocumentParams(editor.document))
        assert await editor.diagnostics() == []
        assert codes(await editor.open("untitled:Untitled-1", NUMPY_BUG)) == ["AG301"]
        assert editor.shown == []


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "utf-32"])
@asynchronous
async def test_columns_are_in_the_clients_units(encoding, tmp_path):
    text = MODEL + 'y = "é😀", model(x).numpy()\n'
    async with connected(
        general=types.GeneralClientCapabilities(position_encodings=[encoding])
    ) as editor:
        [found] = await editor.open((tmp_path / "a.py").as_uri(), text)
        marked = applied(text, [types.TextEdit(found.range, "HERE")], encoding)
        assert marked == MODEL + 'y = "é😀", HERE\n'
        [fix] = await editor.fixes()
        fixed = applied(text, fix.edit.changes[editor.document.uri], encoding)
        assert fixed == text.replace(".numpy", ".detach().numpy")


@asynchronous
async def test_an_unsafe_fix_is_marked_versioned_and_keeps_line_ends(tmp_path):
    edits = types.WorkspaceEditClientCapabilities(document_changes=True)
    text = NO_ZERO_GRAD.replace("\n", "\r\n")
    async with connected(
        workspace=types.WorkspaceClientCapabilities(workspace_edit=edits)
    ) as editor:
        await editor.open((tmp_path / "a.py").as_uri(), text)
        [fix] = await editor.fixes()
        assert fix.title.endswith("(unsafe)") and not fix.is_preferred
        [change] = fix.edit.document_changes
        assert change.text_document.version == editor.version
        fixed = applied(text, change.edits)
        assert "    optimizer.zero_grad()\r\n" in fixed
        assert fixed.count("\n") == fixed.count("\r\n")


@asynchronous
async def test_a_save_brings_in_changed_imports_and_settings(tmp_path):
    net, settings = tmp_path / "net.py", tmp_path / "pyproject.toml"
    net.write_text(MODEL)
    text = "from net import model, x\n\ny = model(x).numpy()\n"
    async with connected() as editor:
        assert codes(await editor.open((tmp_path / "a.py").as_uri(), text)) == ["AG301"]
        net.write_text(MODEL + "model.requires_grad_(False)\n")
        editor.save(net.as_uri())
        assert await editor.diagnostics() == []

        settings.write_text('[tool.autolint]\nselect = ["AG999"]\n')
        for _ in range(2):
            editor.save(settings.as_uri())
            assert await editor.diagnostics() == []
        [complaint] = editor.shown
        assert "pyproject.toml" in complaint and "AG999" in complaint


@asynchronous
async def test_ctrl_c_ends_a_waiting_server():
    editor = Editor()
    await editor.start_io(sys.executable, "-m", "autolint", "--server", cwd=ROOT)
    capabilities = types.ClientCapabilities()
    await editor.initialize_async(types.InitializeParams(capabilities))
    process = editor._server
    process.send_signal(signal.SIGINT)
    assert await process.wait() == -signal.SIGINT
    assert await process.stderr.read() == b""
    await editor.stop()


@asynchronous
async def test_code_that_would_crash_the_parser_leaves_the_server_running(tmp_path):
    (tmp_path / "generated.py").write_text(CRASHES_LIBCST)
    async with connected() as editor:
        assert codes(
            await editor.open((tmp_path / "a.py").as_uri(), NUMPY_BUG + CRASHES_LIBCST)
        ) == ["AG001"]
        importer = f"from generated import x\nx()\n{NUMPY_BUG}"
        assert codes(await editor.open((tmp_path / "b.py").as_uri(), importer)) == ["AG301"]


@asynchronous
async def test_changes_to_a_range_count_lines_and_columns_as_the_editor_does(tmp_path):
    async with connected() as editor:
        text = "\f" + MODEL + 'y = "😀", model(x).numpy()\r\n'
        assert codes(await editor.open((tmp_path / "a.py").as_uri(), text)) == ["AG301"]
        editor.type(".detach()", between(4, 18, 4, 18))
        assert await editor.diagnostics() == []
        editor.type("", between(4, 18, 4, 27))
        assert codes(await editor.diagnostics()) == ["AG301"]


@asynchronous
async def test_a_module_is_checked_through_a_loop_that_is_not_open(tmp_path):
    write_two_files(tmp_path)
    model = (tmp_path / "model.py").as_uri()
    async with connected() as editor:
        [found] = await editor.open(model, CARRYING_MODEL)
        assert (found.code, found.range.start.line) == ("AG101", 10)
        assert (tmp_path / "train.py").as_uri() in {
            note.location.uri for note in found.related_information
        }
        editor.type(MENDED_MODEL)
        assert await editor.diagnostics() == []


@asynchronous
async def test_an_unsaved_edit_refreshes_the_documents_that_rest_on_it_and_no_others(tmp_path):
    write_two_files(tmp_path, MENDED_MODEL)
    model, train, other = ((tmp_path / name).as_uri() for name in ("model.py", "train.py", "a.py"))
    async with connected() as editor:
        await editor.open(other, NUMPY_BUG)
        assert await editor.open(train, TRAINING_LOOP) == []
        await editor.open(model, MENDED_MODEL)
        await editor.until(train, [])

        editor.type(CARRYING_MODEL)
        published = [(codes(await editor.diagnostics()), editor.latest.uri) for _ in range(2)]
        assert published == [(["AG101"], model), (["AG101"], train)]

        # While the module is half typed, the others go on with its last whole text.
        editor.type(CARRYING_MODEL + "def f(")
        assert codes(await editor.diagnostics()) == ["AG101"]
        editor.document = types.TextDocumentIdentifier(train)
        editor.type(TRAINING_LOOP + "\n")
        assert (codes(await editor.diagnostics()), editor.latest.uri) == (["AG101"], train)

        closed = types.TextDocumentIdentifier(model)
        editor.text_document_did_close(types.DidCloseTextDocumentParams(closed))
        await editor.until(train, [])


@asynchronous
async def test_in_a_large_project_an_edit_is_answered_before_all_users_have_run(tmp_path):
    write_two_files(tmp_path, MENDED_MODEL)
    for number in range(10):
        (tmp_path / f"user{number}.py").write_text("import torch\nimport model\nmodel.Net()\n")
    async with connected() as editor:
        assert await editor.open((tmp_path / "model.py").as_uri(), MENDED_MODEL) == []
        editor.type(CARRYING_MODEL)
        assert [codes(await editor.diagnostics()) for _ in range(2)] == [[], ["AG101"]]
        # The program that gave the finding now runs at once.
        editor.type(CARRYING_MODEL + "\n")
        assert codes(await editor.diagnostics()) == ["AG101"]
        editor.type(MENDED_MODEL)
        assert await editor.diagnostics() == []


@asynchronous
async def test_a_comment_that_an_edit_makes_stale_is_reported(tmp_path):
    (tmp_path / "pyproject.toml").write_text('[tool.autolint]\nextend-select = ["AG002"]\n')
    uri = (tmp_path / "a.py").as_uri()
    async with connected() as editor:
        assert await editor.open(uri, NUMPY_BUG.rstrip() + "  # noqa: AG301\n") == []
        editor.type(NUMPY_FIXED.rstrip() + "  # noqa: AG301\n")
        await editor.until(uri, ["AG002"])


@asynchronous
async def test_an_unsaved_loop_refreshes_the_module_that_it_starts_to_use(tmp_path):
    (tmp_path / "model.py").write_text(CARRYING_MODEL)
    (tmp_path / "train.py").touch()
    model = (tmp_path / "model.py").as_uri()
    async with connected() as editor:
        assert await editor.open(model, CARRYING_MODEL) == []
        await editor.open((tmp_path / "train.py").as_uri(), "")
        editor.type(TRAINING_LOOP)
        await editor.until(model, ["AG101"])
        editor.type("")
        await editor.until(model, [])


@asynchronous
async def test_a_change_on_disk_refreshes_the_findings(tmp_path):
    write_two_files(tmp_path)
    watching = types.DidChangeWatchedFilesClientCapabilities(dynamic_registration=True)
    workspace = types.WorkspaceClientCapabilities(did_change_watched_files=watching)
    async with connected(workspace=workspace) as editor:
        assert codes(await editor.open((tmp_path / "train.py").as_uri(), TRAINING_LOOP)) == [
            "AG101"
        ]
        assert [each.method for each in editor.registered] == ["workspace/didChangeWatchedFiles"]
        write_two_files(tmp_path, MENDED_MODEL)
        event = types.FileEvent((tmp_path / "model.py").as_uri(), types.FileChangeType.Changed)
        editor.workspace_did_change_watched_files(types.DidChangeWatchedFilesParams([event]))
        assert await editor.diagnostics() == []


@asynchronous
async def test_a_hover_tells_the_story_and_shows_the_page(tmp_path):
    write_two_files(tmp_path)
    hover = types.HoverClientCapabilities(content_format=[types.MarkupKind.Markdown])
    text = CARRYING_MODEL.replace("x + self.state)", "x + self.state)  # ``` [a](b)")
    async with connected(text_document=types.TextDocumentClientCapabilities(hover=hover)) as editor:
        await editor.open((tmp_path / "model.py").as_uri(), text)
        assert await editor.hover(0, 0) is None
        editor.type("def f(\n" + text)
        before, story, page = (await editor.hover(11, 10)).contents.value.split("````")
        assert before == "" and "# ``` [a](b)" in story
        assert "train.py, line 8: net.advance(batch).sum().backward()" in story
        assert "# AG101 carried-state" in page and "## Why it matters" in page


RESOLVING = types.TextDocumentClientCapabilities(
    code_action=types.CodeActionClientCapabilities(
        data_support=True, resolve_support=types.ClientCodeActionResolveOptions(["edit"])
    )
)
NOTING_FIXES = """
from autolint.editors.server import serve
from autolint.runner.editing import EditorSession
import pathlib, sys
fix = EditorSession.fix
mark = pathlib.Path(sys.argv[1])
EditorSession.fix = lambda *args, **kwargs: mark.touch() or fix(*args, **kwargs)
sys.exit(serve())
"""


@asynchronous
async def test_a_fix_is_computed_only_when_its_action_is_resolved(tmp_path):
    uri, mark = (tmp_path / "a.py").as_uri(), tmp_path / "computed"
    async with connected("-c", NOTING_FIXES, str(mark), text_document=RESOLVING) as editor:
        await editor.open(uri, NUMPY_BUG)
        [action] = await editor.fixes()
        assert action.edit is None and not mark.exists()
        resolved = await editor.code_action_resolve_async(action)
        assert applied(NUMPY_BUG, resolved.edit.changes[uri]) == NUMPY_FIXED
        assert mark.exists() and editor.shown == []

        editor.type(NO_ZERO_GRAD)
        with pytest.raises(JsonRpcException, match="Modified"):
            await editor.code_action_resolve_async(action)
        [action] = await editor.fixes()
        assert (await editor.code_action_resolve_async(action)).edit
        assert "(unsafe)" in editor.shown.pop()


@asynchronous
async def test_an_action_with_no_edit_gives_its_advice(tmp_path):
    (tmp_path / "net.py").write_text(MODEL + "def scores():\n    return model(x).numpy()\n")
    async with connected(text_document=RESOLVING) as editor:
        await editor.open((tmp_path / "a.py").as_uri(), "import torch\nimport net\nnet.scores()\n")
        [action] = await editor.fixes()
        assert (await editor.code_action_resolve_async(action)).edit is None
        assert "detach" in editor.shown.pop()


ENDLESS_CHECKS = """
from autolint.editors.server import serve
from autolint.project.workspace import Workspace
import pathlib, sys, time
parse = Workspace.parse
def endless(self, source):
    while "endless" in source.text:
        pathlib.Path(sys.argv[1]).touch()
        self.checkpoint()
        time.sleep(0.01)
    return parse(self, source)
Workspace.parse = endless
sys.exit(serve())
"""


@asynchronous
async def test_a_check_is_abandoned_for_a_newer_text_and_on_exit(tmp_path):
    mark = tmp_path / "under way"

    async def start_an_endless_check():
        mark.unlink(missing_ok=True)
        editor.type(NUMPY_BUG + "# endless")
        while not mark.exists():
            await asyncio.sleep(0.01)

    async with connected("-c", ENDLESS_CHECKS, str(mark)) as editor:
        await editor.open((tmp_path / "a.py").as_uri(), NUMPY_BUG)
        await start_an_endless_check()
        editor.type(NO_ZERO_GRAD)
        assert codes(await editor.diagnostics()) == ["AG401"]
        await start_an_endless_check()
