# shellcheck shell=bash disable=SC2016
# Part of deb.sh: Slurm is updated while bursar is installed and enforcing. The new packages are the installed
# slurmctld under other version numbers.

slurm_version=$(dpkg-query -W -f '${Version}' slurmctld)
slurm_release=${slurm_version%%-*}
next_release=${slurm_release%.*}.99

# Usage: pack_slurmctld VERSION PROGRAM
pack_slurmctld() {
    local tree=/tmp/slurmctld-$1
    install -D "$2" "$tree/usr/sbin/slurmctld"
    dpkg-query -L slurmctld | grep -Ev '^/usr/sbin/slurmctld$|^/\.$' | while read -r file; do
        [[ ! -f $file ]] || cp --parents "$file" "$tree"
    done
    mkdir "$tree/DEBIAN"
    dpkg-query -W -f "Package: slurmctld\nVersion: $1\nArchitecture: \${Architecture}\nMaintainer: nobody\nDescription: a test\n" \
        slurmctld >"$tree/DEBIAN/control"
    dpkg-deb --build "$tree" "/tmp/slurmctld_$1.deb" >/dev/null
}
cp /usr/sbin/slurmctld /tmp/slurmctld
printf '#!/bin/sh\necho slurm-wlm %s\n' "$next_release" >/tmp/next-slurmctld
pack_slurmctld "$slurm_version+patched" /tmp/slurmctld
pack_slurmctld "$next_release-1" /tmp/next-slurmctld
cp -r /built/slurm-headers /tmp/next-slurm
sed -i -E "/define SLURM_VERSION_NUMBER/s/(0x....)../\163/; /define SLURM_VERSION_STRING/s/$slurm_release/$next_release/" \
    /tmp/next-slurm/{config.h,slurm/slurm_version.h}

# Usage: update_slurm VERSION
# It leaves what apt printed in /tmp/apt.
update_slurm() {
    apt-get install -y --allow-downgrades "/tmp/slurmctld_$1.deb" >/tmp/apt 2>&1 || true
}
has_slurm() { dpkg-query -W -f '${Version}' slurmctld | grep -Fx "$1" && dpkg -s slurm-bursar | grep 'ok installed'; }
rebuild() { env -i PATH=/usr/sbin:/usr/bin bursar-shim rebuild "$1"; }

update_slurm "$slurm_version+patched"
check "a patch of Slurm is installed at once, with advice" "has_slurm $slurm_version+patched && grep 'bursar-shim rebuild' /tmp/apt"
update_slurm "$next_release-1"
check "apt stops before a slurmctld that would not start" "has_slurm $slurm_version+patched && grep 'WILL NOT START' /tmp/apt"
rebuild /tmp/next-slurm
update_slurm "$next_release-1"
check "after a rebuild with no Rust and no network, Slurm is updated" "has_slurm $next_release-1 && ! grep 'WILL NOT' /tmp/apt"
BURSAR_SKIP_SHIM_CHECK=1 update_slurm "$slurm_version+patched"
check "an admin can overrule the check, and is warned" "has_slurm $slurm_version+patched && grep 'WILL NOT START' /tmp/apt"
check "doctor finds that shim" "(bursar doctor || true) | grep 'built for Slurm $next_release.*will not start'"
rebuild /built/slurm-headers
systemctl restart slurmctld
check "the controller enforces with a rebuilt shim" \
    'bursar doctor && (submit -A fusion -n36 -t 10-0 --wrap true || true) 2>&1 | grep "3800 are available"'
