#!/usr/bin/env bash
# Runs make's targets as the first commands of an ordinary user with sudo, on a minimal system of
# the host's release that has nothing else but make. Run it as root:
#   scripts/check-fresh-system.sh ROOT [TARGET...]     the targets are `demo test` by default
# A ROOT that exists is used again, with the working tree as it is now. It takes about 5 GB.
# A TARGET that is a wheel's file is installed and used, with only Python added. Name it first, and
# a new ROOT, so that no build package is there yet.
set -euo pipefail

root=$(realpath -m "${1:?usage: $0 ROOT [TARGET...]}")
shift
(($#)) || set -- demo test

use_wheel() {
    echo "scripts/install-packages.sh wheel && python3 -m venv --clear ~/venv &&
        cp tests/package/project/train.py ~/venv && cd ~/venv && . bin/activate &&
        pip install --no-index ~/${1@Q} && python train.py run && steward inspect run &&
        steward check -- python train.py run"
}

wheels=() commands=()
for target; do
    if [[ $target == *.whl ]]; then
        wheels+=("$(realpath -e "$target")")
        commands+=("$(use_wheel "${target##*/}")")
    else
        commands+=("make $target")
    fi
done
cd "$(dirname "$0")/.."

make_system() {
    local release mirror
    release=$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)
    # shellcheck disable=SC2016 # apt expands it
    mirror=$(apt-get indextargets --no-release-info --format '$(REPO_URI)' "Release: $release")
    debootstrap --variant=minbase --include=sudo,make "$release" "$root" "${mirror%%$'\n'*}"
    chroot "$root" useradd --create-home user
    echo 'user ALL=(ALL) NOPASSWD: ALL' >"$root/etc/sudoers.d/user"
}

# Prints the host's pip settings, and copies the files that they name.
copy_pip_settings() {
    echo '[global]'
    python3 -m pip config list | sed -E "s/^[^.]*\.([^=]*)='(.*)'/\1 \2/" | sort -usk1,1 |
        while read -r key value; do
            if [[ $value == /* && -e $value ]]; then
                cp -rLT "$value" "$root/etc/pip-$key"
                value=/etc/pip-$key
            fi
            echo "$key = $value"
        done
}

if [[ ! -e $root/etc/sudoers.d/user ]]; then
    [[ ! -e $root ]] || { echo "$root exists, and is not from this script" >&2 && exit 1; }
    scripts/install-packages.sh fresh
    make_system
fi
cp /etc/hosts /etc/resolv.conf "$root/etc"
copy_pip_settings >"$root/etc/pip.conf"

# A clone, since the tests build the releases from its history.
[[ -e $root/home/user/steward ]] || git clone --quiet --no-hardlinks . "$root/home/user/steward"
git ls-files -z --cached --others --exclude-standard |
    rsync --files-from=- --from0 --checksum --perms . "$root/home/user/steward"
for wheel in "${wheels[@]}"; do cp "$wheel" "$root/home/user"; done
chroot "$root" chown -R user: /home/user

# The mounts and processes end with the namespaces. Unlike chroot, pivot_root lets tests nest more.
# shellcheck disable=SC2016 # the inner shell expands them
unshare --mount --pid --kill-child bash -euc '
    mount --bind "$0" "$0" && cd "$0"
    mount -t proc proc proc && mount --rbind /dev dev && mount --rbind /sys sys
    pivot_root . mnt && hash -r && umount --lazy /mnt
    for command; do
        env -i PATH=/usr/sbin:/usr/bin runuser --login user --command "cd steward && $command"
    done' "$root" "${commands[@]}"
