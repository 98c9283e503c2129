//! The next step that fits a stack, and what a rule needs to know of it.

use model::report::{
    Actor, Circumstance, CloudLimit, Device, Doubt, Incident, Layer, Node, OverLimit, OwnWriter,
    ProbeId, ProbeResult, Stack, Target, Watched, Writer,
};
use model::tools;

use crate::analysis::hardware::{Storage, storage};
use crate::analysis::intent_log::{self, Route};
use crate::analysis::own_load::HEAVY_WRITE_RATE;

/// For rules about block devices.
pub fn ensure_devices(target: &Target) -> Result<(), Doubt> {
    match target.devices().next() {
        Some(_) if target.stacks().any(Stack::may_be_cut) => Err(Doubt::Hidden(format!(
            "only {} devices and {} layers of a stack are read",
            Stack::MAX_DEVICES,
            Stack::MAX_LAYERS
        ))),
        Some(_) => Ok(()),
        None => Err(Doubt::TooLittle("no block device is visible under it".into())),
    }
}

/// A claim about one device among several needs the time of each.
pub fn ensure_each_was_timed(target: &Target, result: &ProbeResult) -> Result<(), Doubt> {
    ensure_devices(target)?;
    let is_alone = target.devices().count() == 1;
    match result.device.as_ref().filter(|work| is_alone || !work.by_device.is_empty()) {
        Some(_) => Ok(()),
        None => Err(Doubt::Hidden("its devices' own times are not known".into())),
    }
}

/// For rules that a RAID controller's answer could change.
pub fn ensure_controller_answered(target: &Target) -> Result<(), Doubt> {
    let is_answered = |disk: &Device| {
        target.controllers.iter().any(|volume| volume.device.as_ref() == Some(&disk.name))
    };
    let mut disks =
        target.stacks().flat_map(Stack::leaves).filter(|disk| tools::is_controller(disk));
    match &target.controller_unknown {
        Some(why) => Err(Doubt::Hidden(why.to_string())),
        None if disks.all(is_answered) => Ok(()),
        None => Err(Doubt::Hidden("the RAID controller was not asked".into())),
    }
}

fn data_device<'a>(target: &'a Target) -> Option<Node<'a>> {
    let top = target.stack.as_ref()?.tops().next()?.bottom();
    // A loop device hands its flushes to the disk under its file.
    let lower =
        |node: &Node<'a>| Some(node.below().next().filter(|_| node.kind == Layer::Loop)?.bottom());
    std::iter::successors(Some(top), lower).last()
}

/// The one disk or LUN that takes all commits, if there is one.
pub fn sole_device(target: &Target) -> Option<&Device> {
    let bottom = data_device(target)?;
    let stack = target.stack.as_ref()?;
    let is_alone = stack.tops().filter(|top| top.role.is_none()).count() == 1;
    (is_alone && (bottom.parts().next().is_none() || bottom.kind == Layer::Multipath))
        .then(|| bottom.device())
}

/// What gets the flushes, for use in a sentence. Of several disks, none is singled out.
pub fn device_name(target: &Target) -> String {
    match (sole_device(target), data_device(target)) {
        (Some(device), _) => device.name.clone(),
        (None, Some(array)) if array.parts().next().is_some() => {
            format!("the disks under {}", array.name)
        }
        (None, Some(_)) => "its disks".into(),
        (None, None) => "the device".into(),
    }
}

/// The next step for slow commits, where ZFS or Ceph says more than the kind of disk does.
pub fn platform_step(target: &Target) -> Option<String> {
    if let Some(osds) = awaited_osds(target) {
        return Some(format!(
            "Its requests waited for {osds}. Compare them with the others in `ceph osd perf`, and \
             run fsyncprobe on the slowest one's host."
        ));
    }
    let zfs = target.stack.as_ref()?.zfs()?;
    let step = match (zfs.property("log device"), intent_log::route(target)) {
        (Some("yes"), _) if zfs.property("logbias") == Some("throughput") => {
            "Set logbias=latency: with logbias=throughput, commits go past the pool's log device."
        }
        (_, Some(Route::LogDevice)) => {
            "Check that the pool's log device has power-loss protection."
        }
        (Some("yes"), _) => {
            "The pool has a log device, but these commits went past it. Check it with `zpool \
             status`."
        }
        (Some(_), _) => {
            "The pool has no log device, so each commit waits for its own disks. Add one with \
             power-loss protection."
        }
        (None, _) => {
            "On the host, check with `zpool status` that the pool has a log device, and with `zfs \
             get logbias` that it is used."
        }
    };
    Some(step.into())
}

/// Those that held a copy in nearly all the waiting. A client cannot tell which of them is slow.
fn awaited_osds(target: &Target) -> Option<String> {
    const MIN_WAIT_SHARE: f64 = 0.8;
    let osds = &target.result(ProbeId::LayoutScattered).or(target.commit())?.osds;
    let most = osds.values().map(|share| share.0).reduce(f64::max)?;
    let awaited = osds.iter().filter(|(_, share)| share.0 >= most * MIN_WAIT_SHARE);
    Some(model::text::listed(awaited.map(|(osd, _)| osd)))
}

pub fn held_by_ec2(target: &Target, result: &ProbeResult, over: OverLimit) -> String {
    format!(
        "In {} on {}, EC2 held requests back at {} for {}{}.",
        result.probe,
        target.label,
        over.limit,
        over.seconds,
        result.seconds.map(|whole| format!(" of {whole}")).unwrap_or_default()
    )
}

pub fn raise(limit: CloudLimit) -> &'static str {
    match limit {
        CloudLimit::VolumeIops => {
            "Raise the volume's provisioned IOPS. A larger instance will not help."
        }
        CloudLimit::VolumeThroughput => {
            "Raise the volume's provisioned throughput. A larger instance will not help."
        }
        CloudLimit::InstanceIops | CloudLimit::InstanceThroughput => {
            "Move to a larger instance type. Raising the volume's own limits will not help."
        }
    }
}

/// How to find out whether a write cache is there, on, and protected.
pub fn check_cache(target: &Target) -> String {
    if let Some(step) = platform_step(target) {
        return step;
    }
    match storage(target) {
        Storage::Controller(_) if target.is_protected() && !target.protected => {
            "The controller says that its write cache is on, so look at its load, and at the disks \
             behind it."
                .into()
        }
        Storage::Elsewhere(place) => {
            format!("Its disks cannot be seen from here. Run fsyncprobe on {place}.")
        }
        Storage::Controller(command) => format!(
            "Check the controller's write cache and battery with `{command}`: a failed or \
             charging battery turns the cache off."
        ),
        Storage::Cloud => "On a cloud volume this latency comes with the volume type: move to a \
                           low-latency tier, and check its burst credits."
            .into(),
        Storage::Array(disk) => format!(
            "Ask the vendor whether the write cache is on and mirrored for this LUN ({}), whether \
             it replicates synchronously, and whether this host uses its preferred path.",
            disk.name
        ),
        Storage::Guest => "This is a virtual disk. Ask the hypervisor's administrator whether the \
                           storage behind it has a protected write cache, or run fsyncprobe on \
                           the hypervisor."
            .into(),
        Storage::Rotating(disk) => format!(
            "{} is a rotating disk, which cannot be much faster. Put a protected write cache in \
             front of it, or use an SSD with power-loss protection.",
            disk.model.as_ref().unwrap_or(&disk.name)
        ),
        Storage::Flash(disk) => format!(
            "An SSD without power-loss protection has to write to its flash for each commit. \
             Replace {} with an SSD that has that protection.",
            disk.model.as_ref().unwrap_or(&disk.name)
        ),
        Storage::Unknown => format!(
            "Find out whether the storage behind {} has a protected write cache, and whether that \
             is on.",
            device_name(target)
        ),
    }
}

/// A sentence of what else was true during an incident, with a space before it.
pub fn at_that_time(incident: &Incident) -> String {
    let context = incident.context();
    if context.is_empty() {
        String::new()
    } else {
        format!(" At that time {}.", context.join("; "))
    }
}

pub fn throttle(writer: &Writer) -> String {
    format!("Throttle {}, or move it or the log to another device.", writer.name)
}

/// A sentence on the server's own bulk writes, with a space before it.
pub fn during_the_watch(watched: &Watched) -> String {
    watched.own_writer.as_ref().map(|it| format!(" During the watch, {it}.")).unwrap_or_default()
}

/// The step against a process of the server that writes in bulk. A checkpoint has a rule of its own.
pub fn spread(writer: &OwnWriter) -> Option<String> {
    let step = match writer.actor {
        Actor::Checkpointer => return None,
        Actor::Autovacuum => "Slow autovacuum down with autovacuum_vacuum_cost_delay",
        Actor::Archiver => "Move the WAL archive to another device",
        Actor::TemporaryFiles => {
            "Move the temporary files with temp_tablespaces, or give that query more work_mem"
        }
        Actor::Backend(_) | Actor::BackgroundWriter => {
            "Do that bulk work in smaller steps, or at a quieter time"
        }
    };
    Some(format!("{step}. More write bandwidth for the log's device helps too."))
}

/// The next step after an incident. `otherwise` applies unless somebody's writes may explain it.
pub fn after(incident: &Incident, otherwise: &str) -> String {
    let over = incident.circumstances.iter().find_map(|it| match it {
        Circumstance::OverLimit(limit, _) => Some(raise(*limit)),
        Circumstance::AtIoLimit
        | Circumstance::BandwidthLimit(..)
        | Circumstance::IopsLimit(..) => {
            Some("Raise the I/O limit of the server's cgroup, in its unit or its container.")
        }
        _ => None,
    });
    if let Some(step) = over {
        return step.into();
    }
    let other = incident.writers.first().filter(|writer| writer.bytes_per_s >= HEAVY_WRITE_RATE);
    // The zeros of a new segment outweigh a writer of less.
    let fills_a_segment = incident.circumstances.contains(&Circumstance::NewSegment);
    let own = incident
        .own_writer
        .as_ref()
        .filter(|it| !fills_a_segment || it.bytes.0 > workload::SEGMENT_BYTES);
    match other.map(throttle).or(own.and_then(spread)) {
        Some(step) => step,
        None if fills_a_segment => "Raise min_wal_size to the WAL of two checkpoints, so that the \
                                    server reuses old segments. A new server stops making them \
                                    after its first checkpoints."
            .into(),
        None if incident.circumstances.contains(&Circumstance::Checkpoint) => {
            "Watch for longer, to see whether it also happens between checkpoints. If it does not, \
             spread the checkpoints. If it does, look in the storage's own log."
                .into()
        }
        None if incident.has_own_writes() => {
            "Spread the server's own bulk writes, or put the log on a device of its own.".into()
        }
        None if incident.has_surge() => "Find what writes in bulk at that time, and slow it down. \
                                         It may be the server's log, as with autovacuum or a large \
                                         update. Or it is a program that this run cannot see."
            .into(),
        None => otherwise.into(),
    }
}
