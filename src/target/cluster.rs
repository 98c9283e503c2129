//! Recognises a PostgreSQL cluster at or around a directory.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::errno::Errno;
use nix::sys::signal::kill;
use nix::unistd::Pid;
use serde::{Deserialize, Serialize};

use crate::host::Kernel;
use crate::host::processes::Stat;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Cluster {
    /// For a data directory: its WAL, if that is on another filesystem.
    pub wal_elsewhere: Option<OsString>,
    /// A server may be using the directory.
    pub running: bool,
    /// That server, if it is a process that this host can see.
    pub postmaster: Option<u32>,
}

pub fn find(path: &Path) -> Option<Cluster> {
    let is_data = |it: &&Path| it.join("PG_VERSION").is_file() && !is_database_directory(it);
    let Some(data) = path.ancestors().find(is_data) else {
        return server_with_files_in(path);
    };
    let device = |path: &Path| Some(std::fs::metadata(path).ok()?.dev());
    let wal = ["pg_wal", "pg_xlog"].iter().find_map(|name| data.join(name).canonicalize().ok());
    let wal = wal.filter(|wal| data == path && device(wal) != device(data));
    let pid = std::fs::read_to_string(data.join("postmaster.pid")).ok();
    let pid = pid.and_then(|text| text.lines().next()?.trim().parse::<i32>().ok());
    let alive =
        pid.is_some_and(|pid| pid > 0 && kill(Pid::from_raw(pid), None) != Err(Errno::ESRCH));
    // The pid of a server in a container means another process here.
    let postmaster = server_with_files_in(data).and_then(|server| server.postmaster);
    Some(Cluster {
        wal_elsewhere: wal.map(Into::into),
        running: alive || postmaster.is_some(),
        postmaster,
    })
}

/// Each database's directory under `base` has a `PG_VERSION` of its own.
fn is_database_directory(path: &Path) -> bool {
    path.parent().is_some_and(|base| base.ends_with("base") && base.join("../PG_VERSION").is_file())
}

/// The server whose data directory, WAL directory or tablespace this is. A
/// server works in its data directory, so `/proc` leads there.
fn server_with_files_in(path: &Path) -> Option<Cluster> {
    let kernel = Kernel::live();
    let identity = |path: &Path| std::fs::metadata(path).ok().map(|it| (it.dev(), it.ino()));
    let is_server = |pid| kernel.stat(pid).filter(Stat::is_postgres);
    let wanted = identity(path)?;
    let pid = kernel.numbered("/proc").into_iter().find(|&pid| {
        let is_postmaster = is_server(pid).is_some_and(|it| is_server(it.parent).is_none());
        is_postmaster && {
            let data = kernel.path(format!("/proc/{pid}/cwd"));
            let spaces = std::fs::read_dir(data.join("pg_tblspc")).into_iter().flatten().flatten();
            let mut places =
                [data.join("pg_wal"), data].into_iter().chain(spaces.map(|it| it.path()));
            places.any(|place| identity(&place) == Some(wanted))
        }
    })?;
    Some(Cluster { wal_elsewhere: None, running: true, postmaster: Some(pid) })
}
