# shellcheck shell=bash
# Sourced from the repository's root. Finds or installs a browser and its driver, and sets $tools and $scratch.

target_dir=${CARGO_TARGET_DIR:-$PWD/target}
tools=$target_dir/tools
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

case ${1:-} in
"" | --fetch) mode=${1:-} ;;
*) echo "usage: $0 [--fetch]" >&2 && exit 2 ;;
esac

skip() {
  echo "SKIPPED $(basename "$0"): $*" >&2
  exit 0
}

find_chromium() { command -v chromium || command -v chromium-browser || command -v google-chrome; }

# Ends the script under --fetch. Otherwise builds flopcast, unless FLOPCAST names one, and sets $flopcast.
finish_setup() {
  [ "$mode" != --fetch ] || exit 0
  if [ -z "${FLOPCAST:-}" ]; then cargo build -q -p flopcast; fi
  # shellcheck disable=SC2034 # read by the scripts that source this one
  flopcast=${FLOPCAST:-$target_dir/debug/flopcast}
}

# Scripts that start together install once.
mkdir -p "$tools"
exec 9>"$tools/browser.lock"
if command -v flock >/dev/null; then flock 9; fi

if [ -z "${CHROMIUM:-}" ] && ! find_chromium >/dev/null && [ "$(id -u)" = 0 ]; then
  apt-get update -qq || true
  DEBIAN_FRONTEND=noninteractive apt-get install -y -qq -o DPkg::Lock::Timeout=300 --no-install-recommends \
    chromium fonts-inter >/dev/null || true
fi
CHROMIUM=${CHROMIUM:-$(find_chromium)} || skip "install chromium, or set CHROMIUM to its path"
export CHROMIUM NODE_PATH=$tools/node/node_modules
[ -d "$NODE_PATH/playwright-core" ] ||
  npm install --silent --no-audit --no-fund --prefix "$tools/node" playwright-core@1.66.1 ||
  skip "npm could not install playwright-core"
exec 9>&-
