# Sourced by the other scripts: puts cargo on the PATH, installing Rust and a linker if they are missing.

if ! command -v cc >/dev/null; then
    as_root=$([ "$(id -u)" = 0 ] || echo sudo)
    if command -v apt-get >/dev/null; then
        $as_root apt-get update -qq && $as_root apt-get install -y -qq build-essential curl
    elif command -v dnf >/dev/null; then
        $as_root dnf install -y -q gcc gcc-c++ curl
    else
        echo "Rust needs a C compiler to link with: install gcc or clang, and try again." >&2
        exit 3
    fi
fi

PATH="$PATH:${CARGO_HOME:-$HOME/.cargo}/bin"
if ! command -v cargo >/dev/null; then
    curl --proto '=https' --tlsv1.2 -sSf https://sh.rustup.rs | sh -s -- -y --no-modify-path >&2
fi
