# shellcheck shell=bash disable=SC2034 # The scripts that source this file use its variables.

PATH=$PATH:/usr/sbin:/sbin
cache=${XDG_CACHE_HOME:-${HOME:-/var/tmp}/.cache}/transferbench
program=${0##*/}
failure_status=1

# Runs a command in network and process namespaces of its own, and may administer that network.
isolate=(unshare --net --pid --kill-child)
((EUID == 0)) || isolate+=(--map-current-user --keep-caps)

say() {
    echo "$program: $*" >&2
}

die() {
    say "$@"
    exit "$failure_status"
}

# Prints the comment at the top of the running script.
usage() {
    sed -n '2,/^set /s/^# \?//p' "$0"
}
