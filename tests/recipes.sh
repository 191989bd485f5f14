#!/usr/bin/env bash
# usage: tests/recipes.sh CSDECODE
# Follows docs/profiles.md with the real tools on the emulated fixtures: makes each profile, checks in the
# consumer's own output how often a function was entered, builds or rewrites the program with it, and runs that.
# The Debian packages that it needs are listed in .ci/recipes. NEWER_BOLT names the folder of a BOLT that reads traces.
set -euo pipefail

csdecode=$(realpath "${1:?usage: tests/recipes.sh CSDECODE}")
fixtures=$(realpath "$(dirname "$0")/../fixtures")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
export HOME=$work
# BOLT's tools are one program that goes by the name it is called by, which Debian's -19 hides.
PATH=/usr/lib/llvm-19/bin:$PATH
newer_bolt=${NEWER_BOLT:-/usr/lib/llvm-22/bin}

fail() {
    echo "FAILED: $*" >&2
    exit 1
}

# Shows a tool's messages only if it fails.
quietly() {
    "$@" >log 2>&1 || { cat log >&2 && fail "$*"; }
}

# usage: choose FIXTURE BINARY FUNCTION
# Sets what the recipes below work on. The true number of entries comes from QEMU's execution log.
choose() {
    fixture=$1 path=$2 function=$3
    name=$(basename "$path")
    sysroot=$fixtures/$fixture/sysroot
    binary=$sysroot$path
    recording=(-i "$fixtures/$fixture/perf.data" --symfs "$sysroot")
    entries=$(awk -v f="$function" '$4 == f { print $2 + $3 }' "$fixtures/$fixture/truth/functions.txt")
}

profile() {
    "$csdecode" profile "${recording[@]}" --binary "^$path\$" "$@"
}

# usage: expect WHAT COUNT OPERATOR EXPECTED
expect() {
    test "${2:-0}" "$3" "$4" || fail "$1: $function in $name has ${2:-no} entries, not $3 $4"
    echo "ok: $1: $function in $name has $2 entries"
}

# The entries in a sample profile in LLVM's text format.
llvm_entries() {
    grep -a "^$function:" "$1" | cut -d: -f3
}

first_line_count() {
    grep -a -A1 "^$function:" "$1" | awk 'NR == 2 { print $2 }'
}

# The entries in BOLT's own format: the branches from elsewhere to the function's offset 0.
bolt_entries() {
    awk -v f="$function" '$5 == f && $6 == "0" && $2 != f { sum += $8 } END { print sum }' "$1"
}

run_program() {
    if [[ $fixture == *-x86 ]]; then
        qemu-x86_64 "$1$path"
    else
        qemu-aarch64 -L /usr/aarch64-linux-gnu "$1/usr/bin/$fixture" 30
    fi
}

# usage: expect_same_output WHAT SYSROOT
expect_same_output() {
    local before after
    before=$(run_program "$sysroot")
    after=$(run_program "$2")
    [[ -n $after && $after == "$before" ]] || fail "$1: the new $name printed '$after', not '$before'"
    echo "ok: $1: the new $name runs"
    rm -r "$2"
}

llvm_profgen() {
    profile --format llvm -o app.llvm
    quietly llvm-profgen --binary "$binary" --unsymbolized-profile app.llvm --format text -o app.prof
    expect llvm-profgen "$(llvm_entries app.prof)" -eq "$entries"
}

# Our own profile for clang must agree with the one that llvm-profgen has just made.
clang_profile() {
    "$csdecode" profile "${recording[@]}" --format clang --binary-file "$binary" -o ours.prof
    expect "--format clang" "$(llvm_entries ours.prof)" -eq "$entries"
    quietly llvm-profdata overlap --sample app.prof ours.prof
    awk '/Whole program profile similarity/ { found = $NF + 0 >= 99 } END { exit !found }' log ||
        { cat log >&2 && fail "the profile of $name differs from llvm-profgen's"; }
}

# usage: clang_rebuild SOURCE
clang_rebuild() {
    local use=-fprofile-sample-use=$work/ours.prof source=$1
    (cd "$fixtures/.." && clang --target=aarch64-linux-gnu -O2 -g -ffreestanding -fdebug-info-for-profiling "$use" \
        -Rpass-analysis=sample-profile -S -emit-llvm -o "$work/app.ll" "fixtures/programs/$source") 2>remarks
    grep -q "remark: Applied $entries samples from profile" remarks || fail "clang applied no count of $function"
    # LLVM adds 1 to every count, to tell a cold function from one without a profile.
    grep -q "\"function_entry_count\", i64 $((entries + 1))[,}]" app.ll || fail "clang did not use the profile of $name"
    "$fixtures/programs/build.sh" "$fixture" "$work/new" "$use"
    expect_same_output clang new
}

# usage: other_debug_information FORMAT FLAGS...
# Each set of flags changes the debug information but not the code, so the profile must stay as it is.
other_debug_information() {
    local format=$1 flags
    shift
    profile --format "$format" -o usual.prof
    for flags; do
        # shellcheck disable=SC2086
        "$fixtures/programs/build.sh" "$fixture" "$work/other" $flags
        same_profile "$flags" --symfs other --ignore-build-ids --binary "^$path\$"
        if [[ $format == clang && $flags == *split* ]]; then
            quietly llvm-dwp "$(dirname "other$path")"/*.dwo -o "other$path.dwp"
            find other -name '*.dwo' -delete
            same_profile "$flags and a package" --symfs other --ignore-build-ids --binary "^$path\$"
        fi
        rm -r other
    done
    mkdir -p stripped debug
    cp -r "$sysroot/usr" stripped
    llvm-objcopy --only-keep-debug "$binary" debug/file
    llvm-objcopy --strip-all "stripped$path"
    same_profile "a separate debug file" --symfs stripped --binary-file debug/file
    rm -r stripped debug
}

# usage: same_profile WHAT OPTION...
same_profile() {
    "$csdecode" profile -i "$fixtures/$fixture/perf.data" --format "$format" -o other.prof "${@:2}"
    cmp usual.prof other.prof || fail "with $1, the $format profile of $name is another"
    echo "ok: --format $format with $1"
}

# AutoFDO 0.19 reads no DWARF 5. The version of the debug information does not change the code.
with_dwarf_4() {
    quietly llvm-dwarfdump --debug-info "$binary"
    if grep -q 'version = 0x0005' log; then
        "$fixtures/programs/build.sh" "$fixture" "$work/dwarf4" -gdwarf-4
        echo "$work/dwarf4$path"
    else
        echo "$binary"
    fi
}

create_llvm_prof_from_text() {
    profile --format autofdo --legacy-addresses -o app.autofdo 2>log
    quietly create_llvm_prof --binary "$(with_dwarf_4)" --profiler text --profile app.autofdo --format text --out auto.prof
    # AutoFDO counts no entries from the PLT or another binary, so this is the count of the function's first line.
    expect create_llvm_prof "$(first_line_count auto.prof)" -eq "$entries"
}

create_gcov_from_text() {
    quietly create_gcov --binary "$binary" --profiler text --profile app.autofdo --gcov app.gcov --gcov_version 2
    quietly dump_gcov --gcov_version 2 app.gcov
    expect create_gcov "$(grep -a "^$function total:" log | sed 's/.*head://')" -eq "$entries"
}

# With the usual cross compiler, and with each other version that is installed beside it.
gcc_rebuild() {
    local compiler version
    for compiler in $(type -P aarch64-linux-gnu-gcc{,-12,-13,-14,-15} | xargs realpath | sort -u); do
        version=$("$compiler" -dumpversion | cut -d. -f1)
        "$csdecode" profile "${recording[@]}" --format gcc --gcc-version "$version" --binary-file "$binary" -o ours.gcov
        mkdir -p compiler && ln -sf "$compiler" compiler/aarch64-linux-gnu-gcc
        PATH=$work/compiler:$PATH "$fixtures/programs/build.sh" "$fixture" "$work/new" -fauto-profile="$work/ours.gcov" \
            -fdump-ipa-afdo-blocks-details="$work/afdo.dump" -fdump-tree-optimized="$work/gcc.dump"
        # The first block of the function, as the pass that reads the profile left it.
        expect "GCC $version" "$(awk -v f="$function" '/^[a-z][^:]*$/ { inside = index($0, " " f " (") }
            inside && /basic block 2,/ { sub(/.*count /, ""); print $1 + 0; exit }' afdo.dump)" -eq "$entries"
        grep -q "^;; Function $function .*(hot)" gcc.dump || fail "GCC $version did not find $function hot"
        expect_same_output "GCC $version" new
    done
}

# usage: bolt [FORMAT]
bolt() {
    profile --format "${1:-bolt}" -o app.bolt
    quietly perf2bolt --pa -p app.bolt -o app.fdata "$binary"
    expect "perf2bolt, ${1:-bolt}" "$(bolt_entries app.fdata)" -eq "$entries"
    cp -r "$sysroot" new && rm "new$path"
    quietly llvm-bolt "$binary" -o "new$path" --data app.fdata --reorder-blocks ext-tsp --reorder-functions cdsort
    expect_same_output llvm-bolt new
}

bolt_trace() {
    if [[ -x $newer_bolt/perf2bolt ]]; then
        PATH=$newer_bolt:$PATH bolt bolt-trace
    else
        echo "skipped: --format bolt-trace needs BOLT 21 or later in $newer_bolt"
    fi
}

# Samples give estimates, so these only check that the function is there.
inject() {
    "$csdecode" inject "${recording[@]}" --itrace=i211il --strip -o samples.data
    quietly perf report -i samples.data --symfs "$sysroot" --no-branch-stack --sort symbol --stdio
    grep -q "\] $function\b" log || fail "perf report does not show $function"
    quietly llvm-profgen --binary "$binary" --perfdata samples.data --format text -o sampled.prof
    expect "inject, llvm-profgen" "$(llvm_entries sampled.prof)" -gt 0

    "$csdecode" script "${recording[@]}" --itrace=i211il --show-mmap-events -F ip,brstack | grep / >samples.txt
    quietly llvm-profgen --binary "$binary" --perfscript samples.txt --format text -o scripted.prof
    expect "script, llvm-profgen" "$(llvm_entries scripted.prof)" -eq "$(llvm_entries sampled.prof)"
}

context_sensitive() {
    "$csdecode" script "${recording[@]}" --itrace=i211ig3l --no-inline --show-mmap-events -F ip,brstack >samples.txt
    quietly llvm-profgen --binary "$binary" --perfscript samples.txt --format text --gen-cs-nested-profile=0 -o stacks.prof
    grep -q "^\[.* @ $function\]:[1-9]" stacks.prof || fail "llvm-profgen has no calling context for $function"
    echo "ok: script, llvm-profgen: $function in $name has calling contexts"
}

# These two cannot place the code of lld's binaries from a perf.data.
inject_for_gnu_ld() {
    quietly create_llvm_prof --binary "$binary" --profile samples.data --format text --out sampled.prof
    expect "inject, create_llvm_prof" "$(llvm_entries sampled.prof)" -gt 0
    quietly perf2bolt -p samples.data -o sampled.fdata "$binary"
    expect "inject, perf2bolt" "$(bolt_entries sampled.fdata)" -gt 0
}

fleet() {
    mkdir recordings
    for machine in 1 2 3 4 5; do cp "$fixtures/$fixture/perf.data" "recordings/$machine.data"; done
    printf '%s\n' recordings/*.data |
        parallel --will-cite -N 2 "$csdecode" profile --symfs "$sysroot" -j 1 --format llvm -o 'shards/{#}/' -i {}
    "$csdecode" merge shards/ -o merged/
    "$csdecode" profile --symfs "$sysroot" --format llvm -o whole/ -i recordings/*.data
    diff -r merged whole || fail "merged shards differ from one run"
    quietly llvm-profgen --binary "$binary" --unsymbolized-profile merged/"$name".*.llvm --format text -o fleet.prof
    expect "parallel, merge" "$(llvm_entries fleet.prof)" -eq $((5 * entries))
    "$csdecode" merge shards/ --format clang --binary-file "$binary" -o fleet.prof
    expect "merge --format clang" "$(llvm_entries fleet.prof)" -eq $((5 * entries))
    "$csdecode" profile --symfs "$sysroot" --format branch-list -z -o fleet.lists -i recordings/*.data
    "$csdecode" merge fleet.lists --format clang --binary-file "$binary" -o fleet.prof
    expect "branch lists" "$(llvm_entries fleet.prof)" -eq $((5 * entries))
}

# Every tool can read the profile of a program that GNU ld linked.
all_converters() {
    llvm_profgen
    create_llvm_prof_from_text
    create_gcov_from_text
    bolt
    bolt_trace
    inject
    inject_for_gnu_ld
}

echo "A static program from GCC and GNU ld"
choose sort /usr/bin/sort partition
gcc_rebuild
other_debug_information gcc -gdwarf-5 "-gdwarf-4 -gsplit-dwarf" "-gdwarf-5 -gsplit-dwarf"
all_converters
context_sensitive

echo "A static program for x86-64, traced with Intel PT"
choose calculator-x86 /usr/bin/calculator common_divisor
all_converters

echo "A PIE from clang and lld, whose function is called from the library"
choose checksum /usr/bin/checksum count_vowel
llvm_profgen
clang_profile
clang_rebuild checksum.c
other_debug_information clang -gdwarf-4 "-gdwarf-4 -gsplit-dwarf" -gsplit-dwarf -gz
bolt
bolt_trace
create_llvm_prof_from_text
inject

echo "A shared library from clang and lld"
choose checksum /usr/lib/libdigest.so crc_byte
llvm_profgen
clang_profile
clang_rebuild digest.c
create_llvm_prof_from_text
bolt
bolt_trace
inject
fleet
