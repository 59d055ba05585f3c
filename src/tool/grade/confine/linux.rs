//! Landlock for files, and seccomp for system calls. Neither needs root or user namespaces.

use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;

use landlock::{
    ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetStatus,
    path_beneath_rules,
};
use libc::*;
use seccompiler::SeccompCmpOp::{Eq, Le, MaskedEq};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule,
};

/// The one that added truncation. An older kernel enforces what it knows.
const LANDLOCK: ABI = ABI::V3;

/// What C and C++ need in order to compute, print and start threads.
#[rustfmt::skip]
const ALLOWED: &[c_long] = &[
    SYS_brk, SYS_mmap, SYS_mprotect, SYS_mremap, SYS_munmap, SYS_madvise,
    SYS_read, SYS_readv, SYS_pread64, SYS_write, SYS_writev, SYS_lseek, SYS_close, SYS_dup, SYS_dup3,
    SYS_fstat, SYS_newfstatat, SYS_statx, SYS_faccessat, SYS_readlinkat, SYS_getcwd,
    SYS_sendto, SYS_recvfrom, SYS_ppoll,
    SYS_rt_sigaction, SYS_rt_sigprocmask, SYS_rt_sigreturn, SYS_sigaltstack, SYS_restart_syscall,
    SYS_futex, SYS_set_robust_list, SYS_set_tid_address, SYS_rseq, SYS_sched_yield, SYS_sched_getaffinity,
    SYS_clock_gettime, SYS_clock_getres, SYS_clock_nanosleep, SYS_nanosleep, SYS_gettimeofday, SYS_getrusage, SYS_times,
    SYS_getpid, SYS_gettid, SYS_getuid, SYS_geteuid, SYS_getgid, SYS_getegid, SYS_getrandom, SYS_uname, SYS_sysinfo,
    SYS_execve, SYS_exit, SYS_exit_group,
    #[cfg(target_arch = "x86_64")] SYS_arch_prctl,
    #[cfg(target_arch = "x86_64")] SYS_stat,
    #[cfg(target_arch = "x86_64")] SYS_time,
];

/// Says whether the kernel enforces it.
pub fn restrict_files(readable: &[PathBuf], writable: &[PathBuf]) -> io::Result<bool> {
    let restrict = || {
        Ruleset::default()
            .handle_access(AccessFs::from_all(LANDLOCK))?
            .create()?
            .add_rules(path_beneath_rules(readable, AccessFs::from_read(LANDLOCK)))?
            .add_rules(path_beneath_rules(writable, AccessFs::from_all(LANDLOCK)))?
            .restrict_self()
    };
    Ok(restrict().map_err(io::Error::other)?.ruleset != RulesetStatus::NotEnforced)
}

/// Leaves the program no way to change a file, open a socket, or start or signal another process.
pub fn restrict_program() -> io::Result<()> {
    // This adds to the worker's own rules, which limit what can be read.
    restrict_files(&["/".into()], &[])?;
    seccompiler::apply_filter(&system_calls().map_err(io::Error::other)?).map_err(io::Error::other)
}

fn system_calls() -> Result<BpfProgram, seccompiler::BackendError> {
    let (own, changes) = (std::process::id().into(), (O_ACCMODE | O_CREAT | O_TRUNC) as u64);
    // Each call, with the argument that is tested.
    let conditional = [
        (SYS_openat, 2, MaskedEq(changes), 0),
        #[cfg(target_arch = "x86_64")]
        (SYS_open, 1, MaskedEq(changes), 0),
        (SYS_clone, 0, MaskedEq(CLONE_THREAD as u64), CLONE_THREAD as u64),
        (SYS_tgkill, 0, Eq, own),
        (SYS_prlimit64, 0, Eq, 0),
        (SYS_fcntl, 1, Le, F_GETFL as u64),
    ];
    let mut rules: BTreeMap<_, _> = ALLOWED.iter().map(|&call| (call, Vec::new())).collect();
    for (call, argument, test, value) in conditional {
        let condition = SeccompCondition::new(argument, SeccompCmpArgLen::Dword, test, value)?;
        rules.insert(call, vec![SeccompRule::new(vec![condition])?]);
    }
    // With this error the C library falls back from clone3, whose flags cannot be tested, to clone.
    let refuse = SeccompAction::Errno(ENOSYS as u32);
    SeccompFilter::new(rules, refuse, SeccompAction::Allow, std::env::consts::ARCH.try_into()?)?
        .try_into()
}
