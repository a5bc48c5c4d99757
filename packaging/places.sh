# shellcheck shell=bash disable=SC2034
# What the packaging scripts share: where things go, and what the packages are called.

fail() {
    echo "$1" >&2
    exit 1
}

# With a PREFIX, the plugin goes where a Slurm of that prefix looks. Without, it joins the installed Slurm's plugins.
plugin_folder() {
    local stock
    if [[ ${PREFIX:-/usr} == /usr ]]; then
        for stock in /usr/{lib/*/slurm-wlm,lib/*/slurm,lib64/slurm,local/lib/slurm}/priority_multifactor.so; do
            [[ ! -e $stock ]] || { dirname "$stock" && return; }
        done
    fi
    echo "${PREFIX:-/usr/local}/lib/slurm"
}

# Such as 24.11.5, from the tree that the library was built with.
slurm_release() {
    local number
    number=$(awk '$2 == "SLURM_VERSION_NUMBER" { print $3 }' "$SLURM_SRC/slurm/slurm_version.h")
    [[ -n $number ]] || fail "SLURM_SRC=$SLURM_SRC is not a configured Slurm source tree."
    printf '%d.%02d.%d\n' $((number >> 16)) $((number >> 8 & 255)) $((number & 255))
}

prefix=${PREFIX:-/usr/local}
plugins=${PLUGINDIR:-$(plugin_folder)}
links=(job_submit_bursar.so site_factor_bursar.so jobcomp_bursar.so)
