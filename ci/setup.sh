# shellcheck shell=bash
# Installs the tools that ci/lint, ci/test and ci/bench need. They source this from the repository's root.
# Python and conda packages, and servers, go into .tools/. Clients that need a system install come from apt.

TOOLS=$PWD/.tools
mkdir -p "$TOOLS"
export PATH=$TOOLS/bin:$PATH

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

apt_lists() {
    [ -n "${apt_is_current:-}" ] || as_root apt-get update -qq
    apt_is_current=1
}

# debian PACKAGE...
debian() {
    local package missing=()
    for package; do
        dpkg-query -W -f '${Status}' "$package" 2>/dev/null | grep -q 'ok installed' || missing+=("$package")
    done
    [ ${#missing[@]} = 0 ] && return
    echo "Installing ${missing[*]}" >&2
    apt_lists
    as_root env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >/dev/null
}

expose() {
    mkdir -p "$TOOLS/bin"
    ln -sf "$@" "$TOOLS/bin/"
}

# debian_server PACKAGE PROGRAM: unpacked rather than installed, so that no service starts.
debian_server() {
    [ -x "$TOOLS/bin/${2##*/}" ] && return
    apt_lists
    mkdir -p "$TOOLS/debian"
    (cd "$TOOLS/debian" && apt-get download -qq "$1" 2>/dev/null && dpkg-deb -x "$1"_*.deb .)
    expose "$TOOLS/debian/$2"
}

# python_tools NAME 'PROGRAM...' REQUIREMENT...
python_tools() {
    local venv=$TOOLS/$1 programs=$2 program
    shift 2
    [ "$(cat "$venv/requirements" 2>/dev/null)" = "$*" ] && return
    echo "Installing $*" >&2
    python3 -m venv --clear "$venv"
    "$venv/bin/pip" install --quiet --disable-pip-version-check "$@"
    for program in $programs; do expose "$venv/bin/$program"; done
    echo "$*" >"$venv/requirements"
}

# conda NAME SPEC...: the folder is .tools/NAME.
conda() {
    local prefix=$TOOLS/$1
    shift
    [ "$(cat "$prefix/specs" 2>/dev/null)" = "$*" ] && return
    command -v micromamba >/dev/null || { echo "error: $* comes from conda-forge; install micromamba" >&2; return 1; }
    echo "Installing $*" >&2
    rm -rf "$prefix"
    micromamba create --quiet --yes --root-prefix "$TOOLS/mamba" --prefix "$prefix" --override-channels -c conda-forge "$@" >/dev/null
    echo "$*" >"$prefix/specs"
}

# node_tool NAME VERSION: runs on the Node.js of .tools/programs.
node_tool() {
    [ -x "$TOOLS/node/node_modules/.bin/$1" ] && return
    echo "Installing $1" >&2
    PATH=$TOOLS/programs/bin:$PATH npm install --silent --no-audit --no-fund --prefix "$TOOLS/node" "$1@$2"
}

linters() {
    python_tools linters 'ruff mypy' 'ruff==0.14.*' 'mypy==1.18.*'
}
