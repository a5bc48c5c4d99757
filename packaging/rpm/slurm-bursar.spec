# It packs files that are built already. `make rpm` defines the macros that say where they are.
%global debug_package %{nil}
%global _build_id_links none
%global __brp_compress %{nil}
%global __provides_exclude ^libbursar
%global __requires_exclude ^libbursar

Name:     slurm-bursar
Version:  %{bursar_release}
Release:  slurm%{slurm_release}%{?dist}
Summary:  Allocation office of a Slurm cluster: the plugin
License:  GPL-2.0-or-later
Requires: slurm-bursar-client = %{version}-%{release}
# No dependency names a release of Slurm, since that would delay its security updates.
Requires: (slurm-slurmctld or slurm-slurmctld-ohpc)
Recommends: gcc

%description
It admits jobs against grants, charges what ran and paces priority, inside
slurmctld. Its shim is built for Slurm %{slurm_release}. For another release, run
"bursar-shim rebuild TREE", which needs only a C compiler.

%package client
Summary:    Allocation office of a Slurm cluster: the command
Requires:   tzdata
Recommends: ca-certificates
Recommends: munge

%description client
bursar and saldo show and manage the grants and charges. On a login node
they ask the server that runs beside the controller.

%install
DESTDIR=%{buildroot} PREFIX=/usr PLUGINDIR=%{plugins} %{checkout}/packaging/install %{built} command plugin
gzip -9n %{buildroot}/usr/share/man/man?/*
mkdir -p %{buildroot}/var/lib/bursar %{buildroot}/etc/bursar

%post -f %{checkout}/packaging/after-install

%triggerin -- slurm-slurmctld, slurm-slurmctld-ohpc
# The second argument counts the installed copies of Slurm, and there are two during its upgrade.
[ "$2" -lt 2 ] || /usr/sbin/bursar-shim check --updated || true

%preun
# An upgrade leaves one installed.
[ "$1" = 0 ] || exit 0
test ! -x /usr/share/bursar-shim/packaging/before-removal || /usr/share/bursar-shim/packaging/before-removal

%files
%{plugins}/*bursar.so
%verify(not filedigest size mtime) %{plugins}/libbursar-shim.so
/usr/sbin/bursar-shim
/usr/share/bursar-shim
/usr/lib/systemd/system/bursar-*
%dir %verify(not user group) /var/lib/bursar

%files client
/usr/bin/bursar
/usr/bin/saldo
/usr/share/bursar
/usr/share/man/man?/*
/usr/share/bash-completion/completions/*
/usr/share/zsh/site-functions/*
/usr/share/fish/vendor_completions.d/*
%doc /usr/share/doc/bursar
%dir /etc/bursar
