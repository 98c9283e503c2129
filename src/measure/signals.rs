//! Turns SIGINT, SIGTERM and SIGHUP into a request to stop.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use anyhow::Result;
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXFSZ};

use crate::host::Kernel;

static RECEIVED: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

pub fn catch() -> Result<()> {
    // Under nohup a hangup is meant to go unnoticed.
    let hangup = (!Kernel::live().ignores_signal(SIGHUP)).then_some(SIGHUP);
    for signal in [SIGINT, SIGTERM, SIGQUIT].into_iter().chain(hangup) {
        signal_hook::flag::register_usize(signal, RECEIVED.clone(), signal as usize)?;
    }
    // A file size limit then fails the write, where it would kill the process.
    signal_hook::flag::register(SIGXFSZ, Arc::default())?;
    Ok(())
}

pub fn received() -> Option<i32> {
    Some(RECEIVED.load(Relaxed) as i32).filter(|&signal| signal != 0)
}

/// Sleeps, unless a signal comes first. Says whether to go on.
pub fn rest(time: Duration) -> bool {
    let end = Instant::now() + time;
    while let Some(left) = end.checked_duration_since(Instant::now())
        && received().is_none()
    {
        std::thread::sleep(left.min(Duration::from_millis(100)));
        crate::console::tick();
    }
    received().is_none()
}
