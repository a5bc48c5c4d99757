# shellcheck shell=bash
# The packaging scripts share these functions with the scripts that are installed.

fail() {
    echo "$1" >&2
    exit 1
}

# Prints the release, such as 24.11.5, that the shim in a folder was built for.
shim_release() {
    local text
    text=$(grep -aoEm1 'shim for Slurm [0-9]+\.[0-9]+\.[0-9]+' "$1/libbursar-shim.so") || fail "There is no shim in $1."
    echo "${text##* }"
}

# Takes PATH and SLURM_CONF from the units, where a site with Slurm in another place has set them.
use_settings_of_units() {
    local setting
    [[ -d /run/systemd/system ]] || return 0
    while read -r setting; do
        case $setting in
        PATH=*) PATH=${setting#*=}:$PATH ;;
        SLURM_CONF=*) SLURM_CONF=${SLURM_CONF:-${setting#*=}} ;;
        esac
    done < <(systemctl show --value --property=Environment bursar-reconcile.service | xargs -n1)
}

# Prints the first file of Slurm's configuration that loads bursar, and fails if none does.
# As in Slurm, an included name is relative to the folder of slurm.conf, and %c in it is the cluster's name.
file_that_loads_bursar() {
    local top=${SLURM_CONF:-/etc/slurm/slurm.conf} cluster='' seen=()
    local loads='(jobsubmitplugins|prioritysitefactorplugin|jobcomptype)[[:space:]]*=[[:space:]]*("[^"]*|[^[:space:]]*)bursar'
    search() {
        local line name
        [[ -f $1 && " ${seen[*]} " != *" $1 "* ]] || return 1
        seen+=("$1")
        while read -r line; do
            if [[ ${line,,} =~ $loads ]]; then
                echo "$1"
                return
            elif [[ ${line,,} =~ clustername[[:space:]]*=[[:space:]]*\"?([^[:space:]\"]+) ]]; then
                cluster=${BASH_REMATCH[1]}
            elif [[ ${line,,} == include[[:space:]]* ]]; then
                read -r _ name _ <<<"$line"
                name=${name//%c/$cluster}
                [[ $name == /* ]] || name=$(dirname "$top")/$name
                search "$name" && return
            fi
        done < <(sed 's/#.*//; s/[[:space:]]*$//' "$1" | sed ':join; /\\$/ { N; s/\\\n//; b join }' && echo)
        return 1
    }
    search "$top"
}
