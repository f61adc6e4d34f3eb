# shellcheck shell=bash
# Helpers for the test scripts, and for the ranks that they start.

# Sends one PMI request and leaves the reply in REPLY.
pmi() { echo "cmd=$*" >&"$PMI_FD" && read -r <&"$PMI_FD"; }
mpi_init() { pmi init pmi_version=1 pmi_subversion=1 && pmi barrier_in; }
mpi_finalize() { pmi finalize; }

# Runs a script as each of COUNT ranks.
ranks() { mpiexec -n "$1" bash -c "$2"; }

on_rank() { [ "$PMI_RANK" = "$1" ]; }

# Waits until a command succeeds. The test's time limit ends the wait.
await() { until "$@"; do sleep 0.02; done; }

has_lines() { [ -e "$2" ] && [ "$(wc -l <"$2")" -ge "$1" ]; }

# The state letter of a process, or Z if it is gone.
state() { cut -d' ' -f3 "/proc/$1/stat" 2>/dev/null || echo Z; }

# Whether every process listed in a file is in the given state.
all_in_state() {
    local pid
    while read -r pid; do [ "$(state "$pid")" = "$1" ] || return; done <"$2"
}
