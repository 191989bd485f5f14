# What the scripts in this folder share. Each can be run alone, and installs the packages that it needs if it is root.
set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$PWD/target}

step() {
    printf '\n== %(%T)T %s\n' -1 "$*"
    "$@"
}

# Installs Debian packages, unless they are all there already.
need_packages() {
    local installed
    installed=$(dpkg-query -W -f '${db:Status-Status}\n' "$@" 2>/dev/null | grep -cx installed || true)
    if ((installed < $#)); then
        step apt-get update -qq
        DEBIAN_FRONTEND=noninteractive step apt-get install -qq -y --no-install-recommends "$@"
    fi
}

command -v cc >/dev/null || need_packages gcc libc6-dev
