name: autolint
description: Find PyTorch autograd pitfalls, and annotate the pull request with them.
author: The autolint authors

inputs:
  paths:
    description: The files and folders to check, one on each line.
    default: "."
  args:
    description: More flags, separated by blanks, such as `--fail-on error`.
    default: ""
  python:
    description: The Python that runs the linter, 3.10 or later. It needs no torch.
    default: python3

runs:
  using: composite
  steps:
    # Inputs reach the scripts as variables, so the shell never reads them as code.
    - name: Install autolint
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
      run: |
        "$PYTHON" -I -m venv "$RUNNER_TEMP/autolint"
        PATH="$RUNNER_TEMP/autolint/bin:$RUNNER_TEMP/autolint/Scripts:$PATH"
        python -I -m pip install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"
    - name: Run autolint
      shell: bash
      env:
        PATHS: ${{ inputs.paths }}
        ARGS: ${{ inputs.args }}
      run: |
        set -f
        IFS=$'\r\n'; paths=($PATHS)
        IFS=$' \t\r\n'; flags=($ARGS)
        PATH="$RUNNER_TEMP/autolint/bin:$RUNNER_TEMP/autolint/Scripts:$PATH"
        autolint --no-cache --output-format=github "${flags[@]}" -- "${paths[@]}"
