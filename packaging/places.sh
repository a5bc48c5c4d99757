# shellcheck shell=bash disable=SC2034
# The packaging scripts share these places.

# shellcheck source=packaging/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

# With a PREFIX, the plugin goes where a Slurm of that prefix looks. Without one, it goes with the installed Slurm's plugins.
plugin_folder() {
    local stock
    if [[ ${PREFIX:-/usr} == /usr ]]; then
        for stock in /usr/{lib/*/slurm-wlm,lib/*/slurm,lib64/slurm,local/lib/slurm}/priority_multifactor.so; do
            [[ ! -e $stock ]] || { dirname "$stock" && return; }
        done
    fi
    echo "${PREFIX:-/usr/local}/lib/slurm"
}

prefix=${PREFIX:-/usr/local}
plugins=${PLUGINDIR:-$(plugin_folder)}
plugin_files=(libbursar.so libbursar-shim.so {job_submit,site_factor,jobcomp}_bursar.so)
