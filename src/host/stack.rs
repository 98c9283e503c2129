//! Follows a path down through its filesystem and every block layer.

use std::collections::BTreeMap;
use std::path::Path;

use super::mounts::{Mount, Mounts};
use super::{Kernel, block, file_name, names};
use crate::report::{Device, Filesystem, Layer, Stack};

/// Deeper than any real stack; a damaged tree could otherwise loop for ever.
const MOST_LAYERS: u8 = 12;
const MOST_DEVICES: usize = 512;

impl Kernel {
    /// The stack under a canonical directory path. `mount_id` settles which
    /// mount that is, where one hides another.
    pub fn stack_of_directory(&self, path: &Path, mount_id: Option<&str>) -> Stack {
        let mounts = self.mounts();
        let mount = mount_id.and_then(|id| mounts.with_id(id)).or_else(|| mounts.holding(path));
        let stack = mount.map(|mount| self.layers_of_mount(&mounts, mount)).unwrap_or_default();
        self.with_surroundings(&mounts, stack)
    }

    pub fn stack_of_device(&self, number: &str) -> Stack {
        let mounts = self.mounts();
        self.with_surroundings(&mounts, self.layers_of_device(&mounts, number))
    }

    /// Only the filesystem and the devices, which is quick.
    pub fn layers_of_mount(&self, mounts: &Mounts, mount: &Mount) -> Stack {
        let mut walk = Walk { kernel: self, mounts, devices: Vec::new() };
        let filesystem = walk.filesystem(mount, 0, true);
        Stack { filesystem, devices: walk.devices, ..Stack::default() }
    }

    pub fn layers_of_device(&self, mounts: &Mounts, number: &str) -> Stack {
        let mut walk = Walk { kernel: self, mounts, devices: Vec::new() };
        if let Some(name) = self.device_name(number) {
            walk.device(&name, 0, true);
        }
        Stack { devices: walk.devices, ..Stack::default() }
    }

    fn with_surroundings(&self, mounts: &Mounts, mut stack: Stack) -> Stack {
        stack.limits = self.io_limits(mounts, &stack.devices);
        stack.kernel_log = self.log_lines_about(&stack.devices);
        // What is mapped, not LD_PRELOAD: a static binary ignores that.
        let maps = self.text("/proc/self/maps").unwrap_or_default();
        stack.preload = maps.contains("/libeatmydata").then(|| "libeatmydata".into());
        stack
    }

    /// Adds the trouble that has begun since the stack was read.
    pub fn update_health(&self, stack: &mut Stack) {
        for device in &mut stack.devices {
            if device.trouble.is_empty() {
                device.trouble = block::read(self, &device.name).0.trouble;
            }
        }
        stack.kernel_log = self.log_lines_about(&stack.devices).or(stack.kernel_log.take());
    }

    pub fn device_name(&self, number: &str) -> Option<String> {
        file_name(&std::fs::read_link(self.path(format!("/sys/dev/block/{number}"))).ok()?)
    }

    fn zfs_properties(&self, dataset: &str) -> BTreeMap<String, String> {
        let wanted = "sync,recordsize,logbias,compression,primarycache";
        let output = self.output_of("zfs", &["get", "-H", "-o", "property,value", wanted, dataset]);
        let pairs = output.iter().flat_map(|it| it.lines()).filter_map(|it| it.split_once('\t'));
        let mut properties: BTreeMap<_, _> = pairs.map(|(k, v)| (k.into(), v.into())).collect();
        let pool = dataset.split('/').next().unwrap_or(dataset);
        if let Some(status) = self.output_of("zpool", &["status", pool]) {
            let has_log = status.lines().any(|line| line.trim() == "logs");
            properties.insert("log device".into(), if has_log { "yes" } else { "none" }.into());
        }
        properties
    }
}

struct Walk<'a> {
    kernel: &'a Kernel,
    mounts: &'a Mounts,
    devices: Vec<Device>,
}

impl Walk<'_> {
    /// `uncounted` says that no layer above has counted the flushes yet.
    fn filesystem(&mut self, mount: &Mount, depth: u8, uncounted: bool) -> Option<Filesystem> {
        let (mut filesystem, number) = mount.describe()?;
        if filesystem.kind == "overlay" {
            let upper = filesystem.options.iter().find_map(|it| it.strip_prefix("upperdir="));
            // In a container that path belongs to the host, and leads nowhere here.
            let upper = upper.map(Path::new).filter(|path| self.kernel.path(path).is_dir());
            let upper = upper.and_then(|path| self.mounts.holding(path));
            let upper = upper.filter(|it| it.describe().is_some_and(|it| it.0.kind != "overlay"));
            filesystem.upper =
                upper.and_then(|upper| self.filesystem(upper, depth, uncounted)).map(Box::new);
            return Some(filesystem);
        }
        let source = filesystem.source.as_deref().unwrap_or_default();
        if filesystem.kind == "zfs" {
            filesystem.properties = self.kernel.zfs_properties(source);
        }
        let device = self.kernel.device_name(&number).or_else(|| self.device_at(source));
        let Some(device) = device.filter(|_| !filesystem.is_in_memory()) else {
            return Some(filesystem);
        };
        filesystem.journal = self.journal_mode(&device);
        for member in self.btrfs_members(&device).unwrap_or_else(|| vec![device]) {
            self.device(&member, depth, uncounted);
        }
        Some(filesystem)
    }

    /// btrfs has device numbers of its own, so only the source names its device.
    fn device_at(&self, source: &str) -> Option<String> {
        let wanted = source.strip_prefix("/dev/")?;
        let class = self.kernel.path("/sys/class/block");
        if let Some(alias) = wanted.strip_prefix("mapper/") {
            let has_alias = |name: &String| super::text(class.join(name).join("dm/name"));
            return names(&class).into_iter().find(|it| has_alias(it).as_deref() == Some(alias));
        }
        let node = self.kernel.path(source);
        file_name(&node.canonicalize().unwrap_or(node)).filter(|name| class.join(name).exists())
    }

    fn btrfs_members(&self, device: &str) -> Option<Vec<String>> {
        let all = self.kernel.path("/sys/fs/btrfs");
        let mut members = names(&all).into_iter().map(|id| names(all.join(id).join("devices")));
        members.find(|members| members.iter().any(|member| member == device))
    }

    fn journal_mode(&self, device: &str) -> Option<String> {
        if self.kernel.text(format!("/sys/fs/ext4/{device}/journal_task")).as_deref()
            == Some("<none>")
        {
            return Some("none".into());
        }
        let options = self.kernel.text(format!("/proc/fs/ext4/{device}/options"))?;
        let mode = options.lines().find_map(|line| line.strip_prefix("data="))?;
        ["ordered", "journal", "writeback"].contains(&mode).then(|| mode.into())
    }

    fn device(&mut self, name: &str, depth: u8, uncounted: bool) {
        if depth >= MOST_LAYERS || self.devices.len() >= MOST_DEVICES {
            return;
        }
        let (mut device, below) = block::read(self.kernel, name);
        device.depth = depth;
        // Only a device with a request queue counts flushes. dm-multipath has
        // one, and hides them from its paths; NVMe's multipath is the reverse.
        device.counts_flushes = uncounted
            && (below.is_empty() || (device.kind == Layer::Multipath && device.alias.is_some()));
        let uncounted = uncounted && !device.counts_flushes;
        let backing = device.backing_file.clone();
        let index = self.devices.len();
        self.devices.push(device);
        for name in below {
            self.device(&name, depth + 1, uncounted);
        }
        if let Some(file) = backing {
            if let Some(name) = self.device_at(&file) {
                self.device(&name, depth + 1, false);
            } else if self.kernel.path(&file).exists()
                && let Some(mount) = self.mounts.holding(Path::new(&file))
            {
                self.devices[index].backing_filesystem = self.filesystem(mount, depth + 1, false);
            }
        }
    }
}
