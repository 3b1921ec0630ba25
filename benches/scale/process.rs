//! What this process has used.

use std::time::Duration;

use greenroom::BoxError;
use rustix::time::{ClockId, clock_gettime};

pub(crate) fn resident_mb() -> Result<f64, BoxError> {
    let status = std::fs::read_to_string("/proc/self/status")?;
    let kib = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).ok_or("no VmRSS")?;
    Ok(kib.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0 / 1e6)
}

/// User and system time, of all threads.
pub(crate) fn cpu_time() -> Result<Duration, BoxError> {
    Ok(clock_gettime(ClockId::ProcessCPUTime).try_into()?)
}

/// The figures, as an error unless they meet their target.
pub(crate) fn judged(figures: String, is_met: bool) -> Result<String, BoxError> {
    if is_met { Ok(figures) } else { Err(format!("missed its target: {figures}").into()) }
}
