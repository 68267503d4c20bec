# shellcheck shell=bash
# What the scripts share. Sourcing it moves to the repository's root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
PATH=$PATH:/usr/sbin:/sbin

cache=${XDG_CACHE_HOME:-$HOME/.cache}/orca-dev
# shellcheck disable=SC2034 # for the scripts that source this
target=$(cargo metadata --no-deps --format-version 1 | sed 's/.*"target_directory":"\([^"]*\)".*/\1/')

die() {
    echo "$(basename "$0"): $*" >&2
    exit 1
}

# Runs a cargo build command and prints the path that cargo reports for the binary NAME.
#
#   build_binary NAME COMMAND…
build_binary() {
    "${@:2}" --message-format json-render-diagnostics |
        sed -n "s|.*\"executable\":\"\([^\"]*/$1\(\.exe\)\{0,1\}\)\".*|\1|p" | grep .
}

# Installs the Debian packages that are missing, or says how to.
need_packages() {
    local package missing=()
    command -v dpkg-query >/dev/null || return 0
    for package; do
        dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null | grep -qx installed || missing+=("$package")
    done
    [ ${#missing[@]} -gt 0 ] || return 0
    [ "$(id -u)" = 0 ] || die "first run: sudo apt-get install ${missing[*]}"
    apt-get update -qq
    DEBIAN_FRONTEND=noninteractive apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}

# Installs what tests/NAME/package.json pins into the cache's folder NAME, once.
need_npm() {
    cmp -s "tests/$1/package.json" "$cache/$1/installed.json" && return
    command -v npm >/dev/null || die "npm is needed to install tests/$1"
    mkdir -p "$cache/$1"
    cp "tests/$1/package.json" "$cache/$1/"
    (cd "$cache/$1" && npm install --no-audit --no-fund --loglevel=error && cp package.json installed.json)
}

# Installs a pinned package of conda-forge in the cache's directory NAME-VERSION, once, with any
# further package specifications. Fails if micromamba is missing.
need_conda() {
    [ ! -d "$cache/$1-$2/conda-meta" ] || return 0
    command -v micromamba >/dev/null || return 1
    micromamba create --quiet --yes --root-prefix "$cache/mamba" --prefix "$cache/$1-$2" \
        --override-channels --channel conda-forge --no-deps "$1==$2" "${@:3}"
}

# Names the folder of the real agents in ORCA_TEST_AGENTS.
need_agents() {
    export ORCA_TEST_AGENTS=$cache/agents
    need_npm agents
}

# Runs a command in a new network namespace that has only loopback. Anyone but root also gets a
# user namespace, and the mount namespace keeps the command's own `ip netns` names private.
isolated() {
    [ "$(uname)" = Linux ] || die "this needs Linux's network namespaces"
    need_packages iproute2
    local flags=(--net --mount)
    [ "$(id -u)" = 0 ] || flags+=(--map-root-user)
    CARGO_NET_OFFLINE=true unshare "${flags[@]}" sh -c 'ip link set lo up && exec "$@"' isolated "$@"
}
