#!/bin/bash
# Starts one rank of TransferBench on each host, over ssh. See docs/ranks.md.
#
# Each host is sent its commands on standard input, so no value meets a login shell or shows in a
# process list. That input then stays open as a lifeline: when it closes, for whatever reason, the
# host ends its rank.
set -u

readonly FAILED_SWEEP=2 FAILED_VERDICT=3 INTERRUPTED=130 SSH_TROUBLE=255
readonly REPORT_SEC=3  # for the other ranks to report a failure by themselves
readonly FINISH_SEC=60 # for the other ranks to finish after rank 0
readonly STOP_SEC=5    # between SIGTERM and SIGKILL
readonly SAVE_SEC=30   # the same for rank 0, which has the results to write
readonly INSIST_SEC=3  # before a second interrupt counts
readonly MAX_SHOWN_FAILURES=3

usage() {
    cat <<END
Usage: ${0##*/} HOST0,HOST1[,...] [NAME=VALUE ...] [-- ARGS...]

Runs TransferBench ARGS with one rank on each host, and shows rank 0's output. Each host must let
you in over ssh without a password, and have TransferBench in this script's directory.
With no ARGS it shows the topology.

Example: ${0##*/} node0,node1 NIC_TRAFFIC_CLASS=128 -- nicp2p
END
}

refuse() {
    echo "[ERROR] $1" >&2
    usage >&2
    exit 1
}

# For showing only: control characters would reach the terminal.
quoted() {
    local word LC_ALL=C
    for word; do
        [[ $word != TB_JOB_TOKEN=* ]] || word=TB_JOB_TOKEN=hidden
        if [[ $word =~ ^[[:alnum:]_@%+=:,./-]+$ ]]; then
            printf ' %s' "$word"
        else
            printf ' %q' "$word"
        fi
    done
}

parse_arguments() {
    local host LC_ALL=C
    case ${1-} in -h | --help) usage && exit 0 ;; esac
    IFS=, read -r -d '' -a hosts < <(printf '%s' "${1-}" | tr -d '[:blank:]\r' | tr '\n' ,)
    ((${#hosts[@]} >= 2)) || refuse "give two or more hosts, with commas between them"
    for host in "${hosts[@]}"; do
        [[ $host =~ ^[[:alnum:]_][[:alnum:]_.@-]*$ ]] || refuse "not a host name:$(quoted "$host")"
    done
    shift
    settings=()
    while (($# > 0)) && [[ $1 != -- ]]; do
        [[ $1 =~ ^[A-Za-z_][A-Za-z0-9_]*= ]] ||
            refuse "not NAME=VALUE:$(quoted "$1"); arguments for TransferBench go after --"
        [[ ! $1 =~ ^TB_(NUM_RANKS|RANK)= ]] || refuse "${1%%=*} comes from the list of hosts"
        settings+=("$1")
        shift
    done
    arguments=("${@:2}")
}

# Runs on a host: DIRECTORY STOP_SEC [NAME=VALUE...] -- COMMAND...
# shellcheck disable=SC2317
run_rank() {
    local rank_pid guard_pid status
    cd -- "$1" 2>/dev/null ||
        LC_ALL=C printf '[WARN] %q has no directory %q, so runs in %q\n' "$HOSTNAME" "$1" "$PWD" >&2
    (
        shift 2
        while [[ $1 != -- ]]; do
            export "${1?}"
            shift
        done
        exec "${@:2}"
    ) </dev/null &
    rank_pid=$!
    {
        read -r _
        kill -TERM "$rank_pid" && kill -CONT "$rank_pid"
        for ((tenths = 0; tenths < 10 * $2; tenths++)); do
            kill -0 "$rank_pid" || exit
            sleep 0.1
        done
        kill -KILL "$rank_pid"
    } <&0 >/dev/null 2>&1 &
    guard_pid=$!
    wait "$rank_pid" 2>/dev/null
    status=$?
    kill "$guard_pid" 2>/dev/null
    exit "$status"
}

commands_for() {
    local rank=$1
    local own=("TB_NUM_RANKS=${#hosts[@]}" "TB_RANK=$rank" TB_SINGLE_LOG=1 "TB_JOB_TOKEN=$token")
    ((rank == 0)) || own+=("TB_MASTER_ADDR=${hosts[0]##*@}")
    declare -f run_rank
    printf '%q ' run_rank "$PWD" $((rank == 0 ? SAVE_SEC : STOP_SEC)) "${own[@]}" \
        "${settings[@]}" -- "$program" "${arguments[@]}"
    echo
}

# Runs in the background, and ends by writing "RANK STATUS" to the events.
attend() {
    local rank=$1 ssh_pid
    exec {lifeline}>&-
    trap '' INT HUP
    ((rank == 0)) || exec >"$scratch/$rank.log" 2>&1
    ssh -T -o BatchMode=yes -o ConnectTimeout=30 -o ServerAliveInterval=15 -- "${hosts[rank]}" \
        bash -s < <(exec 2>/dev/null; commands_for "$rank"; read -r -u "$lifeline_end" _) &
    ssh_pid=$!
    trap 'kill "$ssh_pid" 2>/dev/null' TERM
    wait "$ssh_pid"
    echo "$rank $?" >&"$events"
}

# Brings the next deadline forward to SECONDS from now.
allow() {
    ((deadline >= 0 && deadline <= SECONDS + $1)) || deadline=$((SECONDS + $1))
}

stop_ranks() {
    if ((stopping)); then
        echo "[WARN] No word from$(quoted "${running[@]}"); a rank there ends when ssh does" >&2
        kill "${attendants[@]}" 2>/dev/null
        running=()
    else
        exec {lifeline}>&-
        stopping=1
        deadline=$((SECONDS + SAVE_SEC + REPORT_SEC))
    fi
}

# shellcheck disable=SC2317
note_interrupt() {
    if ((!interrupted)); then
        interrupted=1 interrupted_at=$SECONDS
    elif ((SECONDS >= interrupted_at + INSIST_SEC)); then
        allow 0
    fi
}

note_end() {
    local rank=$1 status=$2
    unset "running[rank]" "attendants[rank]"
    ((rank != 0)) || first_status=$status
    ((stopping)) && return
    if ((status != 0 && status != FAILED_SWEEP && status != FAILED_VERDICT)); then
        failures+=("$rank $status")
        allow "$REPORT_SEC"
    elif ((rank == 0)); then
        allow "$FINISH_SEC"
    elif ((status != 0)); then
        bad_results+=("$rank $status")
    fi
}

wait_for_ranks() {
    local rank status
    while ((${#running[@]} > 0)); do
        # Only asks whether there is a line, since a read that times out can lose part of one.
        if read -r -t 0 -u "$events"; then
            read -r -u "$events" rank status && note_end "$rank" "$status"
        elif ((interrupted && !stopping)) || ((deadline >= 0 && SECONDS >= deadline)); then
            stop_ranks
        else
            sleep 0.1
        fi
    done
}

show_failures() {
    local failure rank status cause
    for failure in "${failures[@]:0:MAX_SHOWN_FAILURES}"; do
        read -r rank status <<<"$failure"
        cause="ended with status $status"
        ((status <= 128)) || cause="was ended by signal $((status - 128))"
        ((status != SSH_TROUBLE)) || cause="could not be reached over ssh"
        echo "[ERROR] Rank $rank (${hosts[rank]}) $cause"
        ((rank == 0)) || tail -n 5 "$scratch/$rank.log" | tr -d '\r' |
            LC_ALL=C tr -c '[:print:]\t\n' '?' | sed 's/^/    /'
    done
    ((${#failures[@]} <= MAX_SHOWN_FAILURES)) ||
        echo "[ERROR] $((${#failures[@]} - MAX_SHOWN_FAILURES)) more ranks failed"
}

parse_arguments "$@"
program=$(CDPATH='' cd -- "$(dirname -- "${BASH_SOURCE[0]}")" && pwd)/TransferBench
token=${TB_JOB_TOKEN:-$(od -A n -N 16 -t x1 /dev/urandom | tr -d ' \n')}
[[ -n $token ]] || refuse "cannot make a TB_JOB_TOKEN; set one"
scratch=$(mktemp -d) || exit 1
trap 'rm -rf "$scratch"' EXIT
mkfifo "$scratch/lifeline" "$scratch/events" || exit 1
# shellcheck disable=SC2094
exec {lifeline}<>"$scratch/lifeline" {lifeline_end}<"$scratch/lifeline" {events}<>"$scratch/events"

echo "Hosts   :$(quoted "${hosts[@]}")"
echo "Ranks   : ${#hosts[@]}"
echo "EnvVars :$(quoted "${settings[@]}")"
echo "Args    :$(quoted "${arguments[@]}")"

running=("${hosts[@]}") attendants=() failures=() bad_results=()
interrupted=0 stopping=0 deadline=-1 first_status=1
trap note_interrupt INT TERM HUP
for rank in "${!hosts[@]}"; do
    attend "$rank" &
    attendants[rank]=$!
done
wait_for_ranks

((interrupted)) && exit "$INTERRUPTED"
# Statuses 2 and 3 are results when rank 0 reports one, and otherwise the failure of a worker.
((first_status != 0)) || failures+=("${bad_results[@]}")
show_failures >&2
if ((${#failures[@]} == 0 && stopping)); then
    echo "[ERROR] Some ranks were still running $FINISH_SEC s after rank 0, and were ended" >&2
fi
((${#failures[@]} == 0 && !stopping)) || exit 1
exit "$first_status"
