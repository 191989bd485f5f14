#!/bin/sh
# usage: two_processes.sh CSDECODE
# Two processes take turns on one CPU in one binary. No sample of one's function may be charged to the other.
set -eu

csdecode=$1
fixture=$(dirname "$0")/../fixtures/pingpong

samples() {
    "$csdecode" script -i "$fixture/perf.data" --symfs "$fixture/sysroot" --itrace="$1" -F comm,pid,tid,ip,sym
}

for itrace in i4 b; do
    for own in thread1 thread2; do
        if ! samples $itrace | grep -E "^ *$own .* $own\$" >/dev/null; then
            echo "--itrace=$itrace: $own has no sample in its own function" >&2
            exit 1
        fi
        if samples $itrace | grep -E " $own\$" | grep -v "^ *$own "; then
            echo "--itrace=$itrace: those samples of $own's function are charged to another process" >&2
            exit 1
        fi
    done
done
