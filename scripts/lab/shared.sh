# shellcheck shell=bash
# Functions for the command that the nodes run. Nodes and switch talk through files in $LAB_DIR.

# Sleeps without starting a process, which is costly under emulation.
lab_sleep() { # SECONDS
    read -r -t "$1" <>"$LAB_IDLE" || true
}

# Returns once every node has called it with this name.
lab_barrier() { # NAME
    local rank
    : >"$LAB_DIR/.lab/barrier.$1.$LAB_RANK"
    for ((rank = 0; rank < LAB_NODES; rank++)); do
        until [[ -e $LAB_DIR/.lab/barrier.$1.$rank ]]; do lab_sleep 0.05; done
    done
}

# Runs a shell command on the switch, and returns its output and status.
lab_switch() { # SCRIPT
    local request=$LAB_DIR/.lab/request.$LAB_RANK.$BASHPID.$EPOCHREALTIME
    printf '%s\n' "$*" >"$request.sh"
    : >"$request.ready"
    until [[ -s $request.status ]]; do lab_sleep 0.05; done
    cat "$request.out"
    return "$(<"$request.status")"
}

export -f lab_sleep lab_barrier lab_switch
