# Sourced by the GPU checks: unpacks the vendors' packages under target/, installing nothing.
# Each function fills the folder $packages/NAME once, and fails if its packages cannot be had.

packages=$PWD/target/gpu-packages
mkdir -p "$packages"

skipped() { echo "SKIPPED $*" >&2; }

# once NAME COMMAND...: runs COMMAND in a new folder that becomes $packages/NAME if it succeeds.
once() {
    local folder=$packages/$1
    shift
    (
        flock 9
        [ -d "$folder" ] && [ "$(cat "$folder.recipe" 2>/dev/null)" = "$*" ] && exit
        echo "$*" >"$folder.recipe"
        rm -rf "$folder" "$folder.new" && mkdir "$folder.new" && cd "$folder.new" || exit
        "$@" >"$folder.log" 2>&1 && mv "$folder.new" "$folder" || { tail -n 5 "$folder.log" >&2 && exit 1; }
    ) 9>"$folder.lock"
}

# apt-get for Debian unstable, the only release with a recent ROCm, with state of its own.
unstable_apt() {
    local state=$1
    shift
    apt-get -qq -o Dir::Etc::sourcelist="$state/sources.list" -o Dir::Etc::sourceparts=- -o Dir::Etc::preferencesparts=- \
        -o Dir::State::lists="$state/lists" -o Dir::State::status="$state/status" -o Dir::Cache="$state/cache" \
        -o Acquire::Languages=none -o Acquire::IndexTargets::deb::DEP-11::DefaultEnabled=false \
        -o APT::Sandbox::User="$(id -un)" -o Debug::NoLocking=true "$@"
}

read_unstable_lists() {
    local codename mirror
    codename=$(. /etc/os-release && [ "$ID" = debian ] && echo "$VERSION_CODENAME") || return
    mirror=$(apt-get update --print-uris | sed -n "s|^'\(.*\)/dists/$codename/InRelease'.*|\1|p" | head -n 1)
    mkdir -p lists/partial cache/archives/partial && touch status
    echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror unstable main" >sources.list
    unstable_apt "$PWD" update --error-on=any
}

unpack_debs() {
    # Of the BLAS libraries' gigabytes of kernels, only two architectures' are used.
    printf '%s\0' ./*.deb | xargs -0 -P 2 -n 1 bash -o pipefail -c 'dpkg-deb --fsys-tarfile "$0" |
        tar -x --exclude="*gfx1[01]*" --exclude="*gfx1200*" --exclude="*gfx8*" --exclude="*gfx90[068]*"' && rm ./*.deb
}

# Unstable drops old versions, so lists from another day name files that have gone.
fresh_lists() { once apt read_unstable_lists "$(date +%F)"; }

download_debs() { fresh_lists && unstable_apt "$packages/apt" download "$@" && unpack_debs; }

download_debs_and_dependencies() {
    fresh_lists && mkdir partial &&
        unstable_apt "$packages/apt" -o Dir::Cache::archives="$PWD" install -y --download-only --no-install-recommends "$@" &&
        unpack_debs
}

# debian NAME [--with-dependencies] PACKAGE...
debian() {
    local name=$1 fetch=download_debs
    shift
    [ "$1" = --with-dependencies ] && fetch=download_debs_and_dependencies && shift
    once "$name" "$fetch" "$@"
}

unpack_wheels() {
    local pattern=$1
    shift
    python3 -m pip download -q --no-deps --only-binary :all: "$@" && python3 - "$pattern" ./*.whl <<'PYTHON' && rm ./*.whl
import re, sys, zipfile
for wheel in map(zipfile.ZipFile, sys.argv[2:]):
    wheel.extractall(members=[name for name in wheel.namelist() if re.search(sys.argv[1], name)])
PYTHON
}

# wheels NAME REGEX REQUIREMENT...: the files of the wheels whose paths match.
wheels() { once "$1" unpack_wheels "${@:2}"; }

# conda_forge NAME SPEC
conda_forge() { once "$1" micromamba create -q -y -p "$packages/$1.new/env" -c conda-forge "$2"; }
