//! The CPU time and memory of processes, as Linux counts them.

use std::{fs, time::Duration};

use anyhow::{Context, Result};
use nix::{
    sys::{
        resource::{UsageWho, getrusage},
        time::TimeValLike,
    },
    time::{clock_getcpuclockid, clock_gettime},
    unistd::Pid,
};
use windlass_devkit::Process;

pub fn milliseconds(time: Duration) -> f64 {
    time.as_secs_f64() * 1e3
}

/// User and system time, in milliseconds, of the processes and their living descendants.
pub fn cpu(processes: &[&Process]) -> Result<f64> {
    let mut pids: Vec<_> = processes.iter().map(|it| pid(it)).collect::<Result<_>>()?;
    let mut total = Duration::ZERO;
    while let Some(pid) = pids.pop() {
        let clock = clock_getcpuclockid(Pid::from_raw(pid.cast_signed()))?;
        total += Duration::from(clock_gettime(clock)?);
        for thread in fs::read_dir(format!("/proc/{pid}/task"))? {
            // A thread may end meanwhile.
            let children = fs::read_to_string(thread?.path().join("children")).unwrap_or_default();
            for child in children.split_whitespace() {
                pids.push(child.parse()?);
            }
        }
    }
    Ok(milliseconds(total))
}

/// Like [`cpu`], for all children that have ended and been waited for.
pub fn cpu_of_ended() -> Result<f64> {
    cpu_of(UsageWho::RUSAGE_CHILDREN)
}

/// Like [`cpu`], for the calling thread.
pub fn cpu_of_thread() -> Result<f64> {
    cpu_of(UsageWho::RUSAGE_THREAD)
}

fn cpu_of(who: UsageWho) -> Result<f64> {
    let usage = getrusage(who)?;
    let time = (usage.user_time() + usage.system_time()).num_microseconds();
    Ok(milliseconds(Duration::from_micros(time.try_into()?)))
}

/// The most that has been resident, in MiB, the program's code included.
pub fn peak(process: &Process) -> Result<f64> {
    memory(process, "VmHWM")
}

/// A line of the process's status, such as `VmRSS`, in MiB.
pub fn memory(process: &Process, name: &str) -> Result<f64> {
    mebibytes(&format!("/proc/{}/status", pid(process)?), name)
}

pub fn mebibytes(path: &str, name: &str) -> Result<f64> {
    Ok(field(path, name)?.trim_end_matches(" kB").parse::<f64>()? / 1024.0)
}

pub fn field(path: &str, name: &str) -> Result<String> {
    let text = fs::read_to_string(path)?;
    let mut fields = text.lines().filter_map(|line| line.split_once(':'));
    let (_, value) = fields
        .find(|(found, _)| found.trim() == name)
        .with_context(|| format!("{path} has no {name}"))?;
    Ok(value.trim().into())
}

fn pid(process: &Process) -> Result<u32> {
    process.check()?;
    process.pid().context("the process has just ended")
}
