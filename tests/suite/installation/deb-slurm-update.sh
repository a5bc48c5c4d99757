# shellcheck shell=bash disable=SC2016
# Part of deb.sh: Slurm is updated while bursar is installed and enforcing. The new packages are Debian's slurmctld under
# other version numbers, with its own scripts, which restart the controller.

slurm_version=$(dpkg-query -W -f '${Version}' slurmctld)
slurm_release=${slurm_version%%-*}
next_release=${slurm_release%.*}.99

# Usage: pack_slurmctld VERSION [PROGRAM]
pack_slurmctld() {
    local tree=/tmp/slurmctld-$1
    dpkg-deb --raw-extract /var/cache/slurmctld_*.deb "$tree"
    [[ -z ${2:-} ]] || install "$2" "$(find "$tree/usr/sbin" -type f -name 'slurmctld*')"
    sed -i "s/^Version: .*/Version: $1/" "$tree/DEBIAN/control"
    dpkg-deb -Znone --build "$tree" "/tmp/slurmctld_$1.deb" >/dev/null
}
printf '#!/bin/sh\necho slurm-wlm %s\n' "$next_release" >/tmp/next-slurmctld
pack_slurmctld "$slurm_version+patched"
pack_slurmctld "$next_release-1" /tmp/next-slurmctld
cp -r /built/slurm-headers /tmp/next-slurm
sed -i -E "/define SLURM_VERSION_NUMBER/s/(0x....)../\163/; /define SLURM_VERSION_STRING/s/$slurm_release/$next_release/" \
    /tmp/next-slurm/{config.h,slurm/slurm_version.h}

# Usage: update_slurm VERSION
# It leaves what apt printed in /tmp/apt.
update_slurm() {
    apt-get install -y --allow-downgrades "/tmp/slurmctld_$1.deb" >/tmp/apt 2>&1 || true
}
# Usage: offer_slurm VERSION
# It does the same through a repository and `dist-upgrade`, which may remove packages.
offer_slurm() {
    install -D -t /tmp/repository "/tmp/slurmctld_$1.deb"
    (cd /tmp/repository && dpkg-scanpackages . >Packages 2>/dev/null)
    echo 'deb [trusted=yes] file:/tmp/repository ./' >/etc/apt/sources.list
    apt-get -qq update
    apt-get dist-upgrade -y >/tmp/apt 2>&1 || true
    rm /etc/apt/sources.list
}
has_slurm() { dpkg-query -W -f '${Version}' slurmctld | grep -Fx "$1" && dpkg -s slurm-bursar | grep 'ok installed'; }
rebuild() { env -i PATH=/usr/sbin:/usr/bin bursar-shim rebuild "$1"; }

# The plugin's lines go to an included file, where the guards must find them too.
cp /etc/slurm/slurm.conf /tmp/slurm.conf
grep bursar /tmp/slurm.conf >/etc/slurm/test-plugins.conf
{ grep -v bursar /tmp/slurm.conf && echo 'Include %c-plugins.conf'; } >/etc/slurm/slurm.conf
check "the package is not removed while an included file loads it" '(dpkg -r slurm-bursar || true) 2>&1 | grep "test-plugins.conf still loads"'
# A refused removal leaves the package marked for removal.
echo slurm-bursar install | dpkg --set-selections

controller=$(main_process slurmctld)
offer_slurm "$slurm_version+patched"
check "a patch of Slurm is installed at once, with advice" "has_slurm $slurm_version+patched && grep 'bursar-shim rebuild' /tmp/apt"
check "its package has restarted the controller, which enforces" "main_process slurmctld | grep -vx $controller && is_enforcing"
controller=$(main_process slurmctld)
offer_slurm "$next_release-1"
check "the controller has not been touched" "main_process slurmctld | grep -x $controller"
check "apt stops before a slurmctld that would not start" "has_slurm $slurm_version+patched && grep 'WILL NOT START' /tmp/apt"
rebuild /tmp/next-slurm
offer_slurm "$next_release-1"
check "after a rebuild with no Rust and no network, Slurm is updated" "has_slurm $next_release-1 && ! grep 'WILL NOT' /tmp/apt"
BURSAR_SKIP_SHIM_CHECK=1 update_slurm "$slurm_version+patched"
check "an admin can overrule the check, and is warned" "has_slurm $slurm_version+patched && grep 'WILL NOT START' /tmp/apt"
check "doctor finds that shim" "(bursar doctor || true) | grep 'built for Slurm $next_release.*will not start'"
check "the controller has indeed not started" 'systemctl is-failed slurmctld'
rebuild /built/slurm-headers
cp /tmp/slurm.conf /etc/slurm/slurm.conf
systemctl reset-failed
systemctl restart slurmctld
check "the controller enforces with a rebuilt shim" 'bursar doctor && is_enforcing'
