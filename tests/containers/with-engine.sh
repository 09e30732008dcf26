#!/usr/bin/env bash
# Build the image from the checkout, and run a command that is told the engine, Compose and image.
# Docker is used where its engine runs. Otherwise Podman is, as root and with no image registry.
set -euo pipefail
cd "$(dirname "$0")/../.."
export FLPADPM_IMAGE=localhost/flpadpm:test
cache=$PWD/build/containers
build=(build --file deploy/Dockerfile --tag "$FLPADPM_IMAGE")

with_docker() {
    export FLPADPM_TEST_ENGINE=docker FLPADPM_TEST_COMPOSE="docker compose"
    docker "${build[@]}" .
    exec "$@"
}

make_base() {
    [[ -e $cache/base.tar ]] && return
    local mirror root=$cache/rootfs
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Codename: bookworm' 'Origin: Debian')
    rm -rf --one-file-system "$root"
    unshare --mount debootstrap --variant=minbase --include=python3-venv,tzdata bookworm "$root" \
        ${mirror%%$'\n'*}
    tar --create --file "$cache/base.part" --directory "$root" --exclude '*.deb' .
    mv "$cache/base.part" "$cache/base.tar"
    rm -rf --one-file-system "$root"
}

fetch_wheels() {
    local wanted
    wanted=$(cat pyproject.toml constraints.txt | sha256sum)
    [[ -e $cache/wheels.sum && $(< "$cache/wheels.sum") == "$wanted" ]] && return
    .venv/bin/pip download --quiet --dest "$cache/wheels" --constraint constraints.txt \
        --python-version 3.11 --only-binary :all: . hatchling
    echo "$wanted" > "$cache/wheels.sum"
}

with_podman() {
    PATH=$PATH:$PWD/build/compose/bin
    for program in podman runc debootstrap ip iptables docker-compose; do
        command -v $program > /dev/null || lacking "$program is not installed"
    done
    ((EUID == 0)) || lacking "Podman needs root here"
    mkdir -p "$cache"
    exec {lock}> "$cache/lock"
    flock $lock  # Two runs cannot share the storage.
    fetch_wheels &
    make_base > "$cache/base.log"
    wait $!
    # No packet can leave these namespaces, and every process and mount ends with them.
    exec unshare --net --mount --pid --fork --mount-proc --kill-child \
        "$BASH" tests/containers/with-engine.sh --inside "$@"
}

inside() {
    ip link set lo up
    mount -t tmpfs tmpfs /run
    export CONTAINERS_CONF=$PWD/tests/containers/podman.conf CONTAINERS_STORAGE_CONF=/run/storage.conf
    printf '[storage]\ndriver = "overlay"\nrunroot = "/run/storage"\ngraphroot = "%s"\n' \
        "$cache/storage" > $CONTAINERS_STORAGE_CONF
    podman rm --all --force --time 0 > /dev/null  # of this storage alone, if a run was killed
    podman volume prune --force > /dev/null
    podman image exists localhost/base || podman import --quiet "$cache/base.tar" localhost/base
    # Only Docker's image format holds a health check.
    podman "${build[@]}" --format docker --network none --pull=never --build-arg BASE=localhost/base \
        --build-context wheels="$cache/wheels" --build-arg PIP_NO_INDEX=1 .
    podman image prune --force > /dev/null
    export FLPADPM_TEST_ENGINE=podman FLPADPM_TEST_COMPOSE=docker-compose DOCKER_HOST=unix:///run/podman.sock
    podman system service --time 0 $DOCKER_HOST 2> "$cache/podman.log" &
    until [[ -S /run/podman.sock ]]; do kill -0 $! && sleep 0.1 || exit; done
    "$@"
}

lacking() {
    echo "No Docker engine runs, and $1. See docs/deploy.md, under Tests." >&2
    exit 1
}

if [[ $1 == --inside ]]; then
    inside "${@:2}"
elif docker info &> /dev/null; then
    with_docker "$@"
else
    with_podman "$@"
fi
