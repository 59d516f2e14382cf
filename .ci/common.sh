# Shared by the scripts in this folder: a scratch folder, and the Pythons at each end of the range.
set -eu
cd "$(dirname "$0")/.."

supported=$(sed -n 's/.*"Programming Language :: Python :: \(3\.[0-9]*\)".*/\1/p' pyproject.toml)
oldest=$(echo "$supported" | head -n 1)
newest=$(echo "$supported" | tail -n 1)

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
trap 'exit 130' INT TERM
export PIP_DISABLE_PIP_VERSION_CHECK=1

# Makes the environment $scratch/VERSION, with the Python on the PATH or else with conda-forge's.
make_environment() {
    if "python$1" -c "import ensurepip" 2>/dev/null; then
        "python$1" -m venv "$scratch/$1"
    elif command -v micromamba >/dev/null; then
        micromamba create --quiet --yes --prefix "$scratch/$1" --channel conda-forge "python=$1" pip
    else
        echo "$0: needs python$1 or micromamba on the PATH" >&2
        exit 2
    fi
}

# Each dependency at the lowest version that pyproject.toml allows.
lowest_versions() {
    grep -oE '"[A-Za-z0-9_-]+>=[0-9.]+' pyproject.toml | sed 's/"//; s/>=/==/'
}
