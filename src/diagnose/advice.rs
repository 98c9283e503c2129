//! What kind of storage a stack ends in, so that the next step can fit it.

use crate::report::{Device, Layer, Stack, Target};

pub enum Storage<'a> {
    /// With the command that shows its cache and battery.
    Controller(&'static str),
    Cloud,
    Array(&'a Device),
    Guest,
    Rotating(&'a Device),
    Flash(&'a Device),
    Unknown,
}

const CONTROLLERS: [(&str, &str); 5] = [
    ("megaraid_sas", "storcli64 /call show all"),
    ("hpsa", "ssacli ctrl all show config detail"),
    ("smartpqi", "ssacli ctrl all show config detail"),
    ("aacraid", "arcconf getconfig 1"),
    ("3w-9xxx", "tw_cli /c0 show all"),
];

pub fn storage(target: &Target) -> Storage<'_> {
    let Some(disk) = target.stack.iter().flat_map(Stack::leaves).next() else {
        return Storage::Unknown;
    };
    let has = |field: &Option<String>, marks: &[&str]| {
        field.as_ref().is_some_and(|text| marks.iter().any(|mark| text.contains(mark)))
    };
    let has_paths = target
        .stacks()
        .flat_map(|it| &it.devices)
        .any(|it| it.kind == Layer::Multipath && it.alias.is_some());
    if let Some((_, command)) =
        CONTROLLERS.iter().find(|(driver, _)| has(&disk.controller, &[driver]))
    {
        Storage::Controller(command)
    } else if has(
        &disk.model,
        &["Elastic Block Store", "PersistentDisk", "nvme_card-pd", "Msft Virtual"],
    ) {
        Storage::Cloud
    } else if has_paths || has(&disk.transport, &["Fibre Channel", "iSCSI", " over "]) {
        Storage::Array(disk)
    } else if has(&disk.transport, &["virtio", "Xen"])
        || has(&disk.model, &["QEMU", "VMware", "VBOX"])
    {
        Storage::Guest
    } else {
        match (disk.kind, disk.rotational) {
            (Layer::Disk, Some(true)) => Storage::Rotating(disk),
            (Layer::Disk, Some(false)) => Storage::Flash(disk),
            _ => Storage::Unknown,
        }
    }
}

/// The device that gets the flushes, for use in a sentence.
pub fn device_name(target: &Target) -> &str {
    let device = target.stack.iter().flat_map(Stack::flush_counters).next();
    device.map_or("the device", |device| &device.name)
}

/// How to find out whether a write cache is there, on, and protected.
pub fn check_cache(target: &Target) -> String {
    match storage(target) {
        Storage::Controller(command) => format!(
            "Check the controller's write cache and battery with `{command}`: a failed or \
             charging battery turns the cache off."
        ),
        Storage::Cloud => "On a cloud volume this latency comes with the volume type: move to a \
                           low-latency tier, and check its burst credits."
            .into(),
        Storage::Array(disk) => format!(
            "Ask the vendor whether the write cache is on and mirrored for this LUN ({}), \
             whether it replicates synchronously, and whether we use its preferred path.",
            disk.name
        ),
        Storage::Guest => "This is a virtual disk: ask who runs the hypervisor what backs it and \
                           whether that has a protected write cache, or run fsyncprobe there."
            .into(),
        Storage::Rotating(disk) => format!(
            "{} says that it rotates, and a platter cannot be much quicker: put a protected \
             write cache in front of it, or use an SSD with power-loss protection.",
            disk.name
        ),
        Storage::Flash(disk) => format!(
            "An SSD without power-loss protection has to program flash for each commit: replace \
             {} with one whose cache is protected.",
            disk.model.as_ref().unwrap_or(&disk.name)
        ),
        Storage::Unknown => format!(
            "Check that the write cache behind {} is on and its battery healthy; if it has \
             none, it needs a protected one.",
            device_name(target)
        ),
    }
}
