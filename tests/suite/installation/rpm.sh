#!/usr/bin/env bash
# Run by `make test-rpm`. It asks rpm, with a database of its own, beside which packages of Slurm ours can be installed.
set -euo pipefail
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

# Usage: installs_beside NAME
# The package of that name is empty, and stands for the rest of the system too.
installs_beside() {
    {
        printf 'Name: %s\nVersion: 1\nRelease: 1\nSummary: A test\nLicense: none\nBuildArch: noarch\n' "$1"
        rpm -qp --requires target/rpm/*.rpm | grep -v -e slurm -e '^rpmlib' | sed 's/^/Provides: /'
        printf '%%description\n%%files\n'
    } >"$work/$1.spec"
    rpmbuild --quiet -bb --define "_topdir $work" "$work/$1.spec"
    rpm --dbpath "$work/$1" --install --test target/rpm/*.rpm "$work/RPMS/noarch/$1-1-1.noarch.rpm" >"$work/said" 2>&1
}

for name in slurm-slurmctld slurm-slurmctld-ohpc; do
    installs_beside "$name" || { cat "$work/said" && exit 1; }
    rpm -qp --queryformat '[%{TRIGGERNAME}\n]' target/rpm/*.rpm | grep -x "$name" >/dev/null
    echo "ok: the packages install beside $name, and watch its updates"
done
if installs_beside slurm-slurmd || ! grep -q 'slurm-slurmctld.* is needed' "$work/said"; then
    echo "FAILED: the plugin needs no controller"
    exit 1
fi
echo "ok: the plugin needs a controller"
