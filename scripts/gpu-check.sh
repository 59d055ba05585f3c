#!/usr/bin/env bash
# Everything that needs a real GPU, most valuable first, given only the gemmlab binary.
# docs/gpu-check.md lists the steps.

# Functions that are passed to `step` by name look unused.
# shellcheck disable=SC2317,SC2329
set -uo pipefail

usage() {
    cat <<'END'
usage: gpu-check.sh [--binary FILE] [--out FOLDER] [--kernels LIST] [--seconds N] [--jobs N] [--small]

Verifies every kernel and benchmarks against cuBLAS, and times solve and layer. Where they exist, it
sweeps tile sizes with nvcc, compares with CuPy, and runs compute-sanitizer and Nsight Compute.
Start with summary.txt in the folder. If time runs out, the same call continues where it stopped.

  --binary   the gemmlab to test [default: target/release/gemmlab, else the one on PATH]
  --out      a new or empty folder, or that of a run to continue [default: gpu-check-DATE-TIME]
  --kernels  only these kernels, as for `gemmlab bench` [default: all]
  --seconds  stop after this long [default: 570]
  --jobs     how many untimed steps share the GPU [default: up to 8, as cores and memory allow]
  --small    tiny sizes, to try the script itself

Exit status: 0 all passed, 1 a step failed, 2 there is no GPU or the command line is invalid,
3 nothing has failed but steps remain.
END
}

refuse() {
    echo "error: $1" >&2
    exit 2
}

scripts=$(realpath -- "$(dirname "$0")")
binary=$scripts/../target/release/gemmlab
[[ -x $binary ]] || binary=$(command -v gemmlab)
out=gpu-check-$(date +%Y%m%d-%H%M%S)
kernels=tuned,ladder,all_tf32,all_3xtf32,auto,auto_f64,cublas
deadline=570
jobs=
large=--large
launch_limit=30
lab_size=4096
linalg_size=1000
bench_sizes=512,1024,2048
target_sizes=4096,8192,1000,4095,8192x128x8192
predicted_sizes=1024,4096
counted_size=256
profiled_size=2048
while (($#)); do
    case $1 in
    --binary | --out | --kernels | --seconds | --jobs) [[ -n ${2:-} ]] || refuse "$1 needs a value" ;;&
    --binary) binary=$2 && shift ;;
    --out) out=$2 && shift ;;
    --kernels) kernels=$2 && shift ;;
    --seconds) deadline=$2 && shift ;;
    --jobs) jobs=$2 && shift ;;
    --small) large='' launch_limit=10 lab_size=32 linalg_size=40 bench_sizes=9x7x5 target_sizes=16 predicted_sizes=16 counted_size=16 profiled_size=16 ;;
    -h | --help) usage && exit 0 ;;
    *) usage >&2 && refuse "unknown argument: $1" ;;
    esac
    shift
done
[[ $deadline =~ ^(0|[1-9][0-9]{0,6})$ ]] || refuse "--seconds takes a whole number, not $deadline"
[[ $jobs =~ ^([1-9][0-9]?)?$ ]] || refuse "--jobs takes a number from 1 to 99, not $jobs"
[[ -f $binary && -x $binary ]] || refuse "found no gemmlab binary: run 'cargo build --release', or pass --binary"
binary=$(realpath -- "$binary")
[[ -f $out/steps/identity || -z $(ls -A -- "$out" 2>/dev/null) ]] || refuse "$out is not empty"
PATH=$PATH:${CUDA_HOME:-/usr/local/cuda}/bin
# Only what passes here may vouch for a kernel.
unset GEMMLAB_PASSED_ON_GPU

# names_in LIST: the GPU's contenders that it selects. With --device cpu they are listed and not run.
names_in() {
    "$binary" verify --device cpu --kernels "$1" 2>/dev/null | sed -nE 's/^ *([a-z0-9_]+) +gpu .*/\1/p'
}

commas() {
    local IFS=,
    echo "$*"
}

# The tuned builds, the rungs, and the rest, such as `auto` and cuBLAS.
tuned=() rungs=() others=()
all_tuned=,$(names_in tuned | tr '\n' ,)
for name in $(names_in "$kernels"); do
    case $name in
    auto_* | cublas_*) others+=("$name") ;;
    *) if [[ $all_tuned == *,$name,* ]]; then tuned+=("$name"); else rungs+=("$name"); fi ;;
    esac
done
[[ -n ${tuned[*]:-}${rungs[*]:-}${others[*]:-} ]] ||
    refuse "--kernels $kernels has an unknown name or no GPU kernel: see 'gemmlab bench --help'"

probe=$(timeout --kill-after=5 130 "$binary" bench --device gpu --kernels 1 --sizes 8 --iterations 1 --timeout "$launch_limit" 2>&1)
gpu=$(grep '^GPU:' <<<"$probe") || {
    echo "${probe:-error: the driver did not answer}" >&2
    exit 2
}

identity="$gpu
binary: $(sha256sum <"$binary" | tr -d ' -')
kernels: $kernels, at $lab_size"
if [[ -f $out/steps/identity && $(<"$out/steps/identity") != "$identity" ]]; then
    printf 'That folder is from:\n%s\n\nThis run is:\n%s\n\n' "$(<"$out/steps/identity")" "$identity" >&2
    refuse "$out holds results of another binary, card or choice of kernels: choose another --out"
fi
mkdir -p -- "$out/steps" || refuse "cannot create $out"
cd -- "$out" || exit 2
echo "$identity" >steps/identity
echo "$probe" >probe.txt
echo "$gpu" | tee summary.txt
{ date -u && uname -srm && "$binary" --version && timeout 20 nvidia-smi; } >>machine.txt 2>&1

# A verifier spends most of its time on the CPU. Each is allowed 2 cores, 2 GB of main memory and 2 GB
# of the GPU's, unless the GPU admits only one process.
default_jobs() {
    local most=8 bound
    [[ $(timeout 20 nvidia-smi --query-gpu=compute_mode --format=csv,noheader 2>&1) != *Exclusive* ]] || most=1
    [[ $gpu =~ ([0-9]+)\ GB\; ]] || most=1
    for bound in $((${BASH_REMATCH[1]:-0} / 2)) $(($(nproc) / 2)) \
        $(($(sed -nE 's/^MemAvailable: *([0-9]+).*/\1/p' /proc/meminfo) / 2000000)); do
        ((bound >= most)) || most=$bound
    done
    echo $((most > 1 ? most : 1))
}
[[ -n $jobs ]] || jobs=$(default_jobs)

# ---- Running a step ----

stop_children_on_signal() {
    trap 'kill $(jobs -p) 2>/dev/null; exit 3' INT TERM HUP
}
stop_children_on_signal

record() {
    printf '%-40s %s\n' "$1" "$2" | tee -a summary.txt
}

# step NAME SECONDS CLASSIFY COMMAND...: saves what COMMAND prints in NAME.txt, and records the verdict
# of `CLASSIFY NAME.txt STATUS`. The verdict is kept in steps/NAME, and a later run takes it from there.
# SECONDS limits a tool that could hang. It is 0 for gemmlab, which stops a hanging kernel itself.
step() {
    local name=$1 own_limit=$2 classify=$3 limit=$((deadline - SECONDS)) began=$SECONDS status verdict
    shift 3
    if [[ -s steps/$name ]]; then
        record "$name" "$(<"steps/$name")"
        return
    elif ((limit <= 0)); then
        record "$name" "not reached"
        return
    fi
    ((own_limit == 0 || own_limit > limit)) || limit=$own_limit
    stop_children_on_signal
    timeout --kill-after=5 "$limit" "$@" </dev/null >"$name.txt" 2>&1 &
    wait $!
    status=$?
    # 137 before the limit is the kernel's out-of-memory killer.
    ((status != 137 || SECONDS - began < limit)) || status=124
    if ((status == 124 && limit != own_limit)); then
        record "$name" "cut short by the deadline"
        return
    fi
    verdict=$("$classify" "$name.txt" "$status")
    # What was skipped for want of a tool or a permission is tried again.
    [[ $verdict == "skipped: no "* ]] || echo "$verdict" >"steps/$name"
    record "$name" "$verdict"
}

# Like step, but in the background. Only for what is not timed; `wait` before anything that is.
shared_step() {
    while (($(jobs -pr | wc -l) >= jobs)); do sleep 0.1; done
    step "$@" &
}

# on_gpu NAME ARGUMENTS...: a gemmlab command that must pass.
on_gpu() {
    local name=$1
    shift
    step "$name" 0 must_pass "$binary" "$@" --device gpu --timeout "$launch_limit"
}

# ---- Verdicts ----

must_pass() {
    if (($2 == 0)); then echo passed; else echo "FAILED: see $1"; fi
}

# A kernel for another card is no failure, but one that this driver rejects is.
if_it_runs_here() {
    if (($2 == 2)) && grep -Eq 'needs (sm_|compute capability)|cannot give a block|have no|cuBLAS was not found|did not start' "$1"; then
        echo "skipped: it does not run here, see $1"
    else
        must_pass "$@"
    fi
}

verdict_for_sweep() {
    if (($2 == 0)); then
        echo saved
    elif grep -q 'needs nvcc' "$1"; then
        echo "skipped: no nvcc"
    else
        must_pass "$@"
    fi
}

verdict_for_tool() {
    if (($2 == 124)); then echo "skipped: out of time"; else must_pass "$@"; fi
}

verdict_for_sanitizer() {
    if grep -q 'Device not supported' "$1"; then
        echo "skipped: no support for this device"
    elif grep -q 'SUMMARY: [1-9]' "$1"; then
        echo "FAILED: see $1"
    elif grep -q 'before first instrumented API call' "$1"; then
        echo "skipped: it did not attach, see $1"
    else
        verdict_for_tool "$@"
    fi
}

verdict_for_profile() {
    if grep -Eq 'ERR_NVGPUCTRPERM|Failed to initialize the profiler' "$1"; then
        echo "skipped: no access to the counters, see $1"
    elif (($2 != 0)) || grep -Eq '==ERROR==|No kernels were profiled' "$1"; then
        echo "skipped: it failed or ran out of time, see $1"
    else
        echo saved
    fi
}

# ---- Steps that are repeated ----

# A process for each, so that a deadlock or the deadline costs no other kernel its result.
verify_each() {
    local name
    for name; do
        shared_step "verify-$name" 0 if_it_runs_here \
            "$binary" verify --device gpu --kernels "$name" --timeout "$launch_limit" ${large:+"$large"}
    done
    wait
}

# Those of these kernels that later steps take: all but the ones that failed or do not run here.
usable() {
    local name
    for name; do
        grep -Eqs '^(FAILED|skipped)' "steps/verify-$name" || echo "$name"
    done
}

# profile NAME KERNEL SIZE FLAGS...: the first launch, which is at the full size.
profile() {
    local name=$1 kernel=$2 size=$3
    shift 3
    command -v ncu >/dev/null && ! grep -q 'no access to the counters' summary.txt || return 0
    step "$name" 60 verdict_for_profile ncu --target-processes all --clock-control none --launch-count 1 "$@" \
        "$binary" bench --device gpu --kernels "$kernel" --sizes "$size" --iterations 1
}

profile_in_full() {
    profile "profile-$1" "$1" "$2" --set full --page details --force-overwrite --export "profile-$1"
}

# ---- The steps, most valuable first ----

verify_each ${tuned[@]+"${tuned[@]}"}
mapfile -t tuned < <(usable ${tuned[@]+"${tuned[@]}"})
if ((${#tuned[@]})); then
    # One record of all that have passed. From here on `auto` may take the mbarrier kernels in it.
    on_gpu verify verify --kernels "$(commas "${tuned[@]}")" -o verify.json
    [[ ! -f verify.json ]] || export GEMMLAB_PASSED_ON_GPU=$PWD/verify.json
fi
on_gpu targets bench --kernels auto_bf16,cublas_bf16,auto_f32,cublas_f32 --sizes "$target_sizes" -o targets.json
! grep -qs '^cublas_f32.*: ' targets.txt || record cublas "did not run: see targets.txt"
on_gpu targets-other-types bench --sizes "$lab_size" -o targets-other-types.json \
    --kernels auto_f16,cublas_f16,auto_tf32,cublas_tf32,auto_3xtf32,cublas_f32,auto_f64,cublas_f64
step doctor 0 must_pass "$binary" doctor

verify_each ${rungs[@]+"${rungs[@]}"} ${others[@]+"${others[@]}"}
mapfile -t rungs < <(usable ${rungs[@]+"${rungs[@]}"})
ours=(${tuned[@]+"${tuned[@]}"} ${rungs[@]+"${rungs[@]}"})
on_gpu lab lab --size "$lab_size" -o lab.json

# Every setting of a kernel that deadlocks would use up its timeout. So after a failure, only the
# tuned files whose first build has passed are swept.
to_sweep=()
if grep -q '^verify-.* FAILED' summary.txt; then
    to_sweep=(--kernels "$(printf '%s\n' ${tuned[@]+"${tuned[@]}"} | grep -E '^tuned_[a-z0-9]+$' | tr '\n' ,)cublas")
fi
if [[ ${to_sweep[1]:-} == cublas ]]; then
    record sweep "skipped: no tuned file has passed"
else
    step sweep 0 verdict_for_sweep "$binary" bench --device gpu --sweep ${to_sweep[@]+"${to_sweep[@]}"} \
        --sizes "$lab_size" --timeout "$launch_limit" -o sweep.csv
fi

command -v ncu >/dev/null || record ncu "skipped: no Nsight Compute"
not_chosen=()
for name in ${tuned[@]+"${tuned[@]}"}; do
    if grep -Eqs "chose ${name}[,. ]" targets.txt; then profile_in_full "$name" "$lab_size"; else not_chosen+=("$name"); fi
done

((${#tuned[@]} == 0)) ||
    on_gpu bench-tuned bench --kernels "$(commas "${tuned[@]}" cublas cublas_tf32 cublas_f64)" --sizes "$lab_size" -o bench-tuned.csv

((${#ours[@]} == 0)) ||
    on_gpu predictions bench --predict --kernels "$(commas "${ours[@]}")" --sizes "$predicted_sizes" -o predictions.json

for tool in memcheck racecheck synccheck initcheck; do
    if ! command -v compute-sanitizer >/dev/null; then
        record "$tool" "skipped: no compute-sanitizer"
    elif ((${#ours[@]})); then
        # Some calls are meant to fail, as when the driver refuses fresh PTX and the snapshot is loaded
        # instead. gemmlab checks every call itself, and fails on an error that it did not expect.
        shared_step "$tool" 240 verdict_for_sanitizer \
            compute-sanitizer --tool "$tool" --report-api-errors no --target-processes all --error-exitcode 1 \
            "$binary" verify --device gpu --kernels "$(commas "${ours[@]}")"
    fi
done
wait

for task in matmul solve layer; do
    on_gpu "$task-f64" lab --task "$task" --precision f64 --size "$linalg_size" -o "$task-f64.json"
done
for task in solve layer; do
    on_gpu "$task-f32" lab --task "$task" --precision f32 --size "$linalg_size" -o "$task-f32.json"
done
on_gpu bench bench --kernels "$(commas ${ours[@]+"${ours[@]}"} auto cublas cublas_tf32 cublas_f64)" --sizes "$bench_sizes" -o bench.csv
has_module() { python3 -c "import importlib.util as u; exit(not u.find_spec('$1').origin)" 2>/dev/null; }
if [[ -f $scripts/compare.py ]] && has_module cupy; then
    step cupy 120 verdict_for_tool python3 "$scripts/compare.py" "$binary" --gpu --sizes "$linalg_size" --rounds 1
    if has_module gemmlab; then
        step cupy-targets 180 verdict_for_tool python3 "$scripts/compare.py" --gpu --tasks matmul solve \
            --sizes "$linalg_size" "$lab_size" $((2 * lab_size)) --rounds 3
    else
        record cupy-targets "skipped: no Python package of gemmlab"
    fi
else
    record cupy "skipped: no CuPy"
fi

for name in ${not_chosen[@]+"${not_chosen[@]}"}; do
    profile_in_full "$name" "$lab_size"
done
# The hardware's side of simulated-counts.json.
metrics=$(commas l1tex__t_{requests,sectors}_pipe_lsu_mem_global_op_{ld,st}.sum \
    l1tex__data_{pipe_lsu_wavefronts,bank_conflicts_pipe_lsu}_mem_shared_op_{ld,st}.sum)
for name in ${rungs[@]+"${rungs[@]}"}; do
    profile "counters-$name" "$name" "$counted_size" --csv --metrics "$metrics"
    profile_in_full "$name" "$profiled_size"
done

# Last, since it needs no GPU. Equal digests mean that the simulator matches the card bit for bit.
if ((${#ours[@]})); then
    list=$(commas "${ours[@]}")
    step simulated-verify 0 must_pass "$binary" verify --device sim --kernels "$list" -o simulated-verify.json
    step simulated-counts 0 must_pass "$binary" bench --device sim --kernels "$list" --sizes "$counted_size" -o simulated-counts.json
    while read -r name _ _ _ digest; do
        if grep -Eqs " $digest\$" "verify-$name.txt"; then verdict="equal to"; else verdict="not equal to"; fi
        record "bits of $name" "$verdict the simulator's"
    done < <(grep -Es '^ +[a-z0-9_]+ +sim +[a-z]+ +[0-9]+ +[0-9a-f]+$' simulated-verify.txt)
fi

echo
grep -hsv '^\[' lab.txt targets-other-types.txt targets.txt
grep ' FAILED' summary.txt
remaining=$(grep -Ec ' (not reached|cut short by the deadline)$' summary.txt)
echo "Saved in $PWD after $SECONDS s."
((remaining == 0)) || echo "$remaining steps remain. To continue, repeat this call with --out $(printf %q "$PWD")"
! grep -q ' FAILED' summary.txt || exit 1
((remaining == 0)) || exit 3
