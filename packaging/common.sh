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
