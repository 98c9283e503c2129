//! What the kernel says is wrong with an array or a path.

use std::path::Path;

use super::{Kernel, names, number, text};
use crate::report::{Device, Share};

pub fn raid(md: &Path) -> Vec<String> {
    let mut trouble = Vec::new();
    if let Some(missing) = number::<u32>(md.join("degraded")).filter(|&count| count > 0) {
        trouble.push(format!("{missing} of its members missing or not yet in sync"));
    }
    let doing = match text(md.join("sync_action")).as_deref() {
        Some("recover") => Some("rebuilding"),
        Some("resync") => Some("resynchronising"),
        Some("reshape") => Some("reshaping"),
        Some("check" | "repair") => Some("running a consistency check"),
        _ => None,
    };
    if let Some(doing) = doing {
        let progress = text(md.join("sync_completed")).and_then(|progress| {
            let (done, all) = progress.split_once(" / ")?;
            Some(format!(", {} done", Share::of(done.parse().ok()?, all.parse().ok()?)))
        });
        trouble.push(format!("{doing}{}", progress.unwrap_or_default()));
    }
    for entry in names(md) {
        if let Some(member) = entry.strip_prefix("dev-")
            && text(md.join(&entry).join("state")).is_some_and(|state| state.contains("faulty"))
        {
            trouble.push(format!("member {member} has failed"));
        }
    }
    trouble
}

pub fn path(state: Option<&str>, ana_state: Option<&str>) -> Vec<String> {
    let down = ["offline", "transport-offline", "blocked", "resetting", "connecting", "dead"];
    let down = state.filter(|state| down.contains(state));
    let down = down.or(ana_state.filter(|&state| state == "persistent-loss"));
    down.map(|state| format!("its state is {state}")).into_iter().collect()
}

/// `/sys` shows neither the policy of a dm-multipath map nor which paths it
/// has failed; only the device-mapper's status does, to root.
pub fn multipath(kernel: &Kernel, device: &mut Device) {
    let Some(alias) = &device.alias else { return };
    let ask = |what| kernel.output_of("dmsetup", &[what, "--", alias]).unwrap_or_default();
    let policies = ["round-robin", "queue-length", "service-time", "io-affinity"];
    let table = ask("table");
    device.policy = table.split(' ').find(|word| policies.contains(word)).map(Into::into);
    let status = ask("status");
    let words: Vec<_> = status.split_whitespace().collect();
    for pair in words.windows(2).filter(|pair| pair[0].contains(':') && pair[1] == "F") {
        let name = kernel.device_name(pair[0]).unwrap_or_else(|| pair[0].into());
        device.trouble.push(format!("path {name} has failed"));
    }
}
