//! Boots a guest under QEMU's emulation, on test disks of ours.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use testdisk::{Behaviour, Disk, output_of};

use crate::support::{PROGRAM, Running};

const DISK_BYTES: u64 = 1400 << 20;
const TIMEOUT: Duration = Duration::from_mins(12);

/// One of the guest's disks, and QEMU's options for it.
#[derive(Clone, Default)]
pub struct Drive {
    pub flush: Duration,
    pub options: String,
    /// QEMU's device for it, where that is not a SCSI disk.
    pub device: Option<String>,
}

#[derive(Clone, Default)]
pub struct Machine {
    pub drives: Vec<Drive>,
    /// It has ZFS and Ceph.
    pub is_large: bool,
    pub cpus: Option<u32>,
    pub vendor: Option<&'static str>,
}

fn scripts() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stacks")
}

fn image(size: &str) -> Result<PathBuf> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    let _turn = ONE_AT_A_TIME.lock();
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("stacks-{size}"));
    output_of(Command::new(scripts().join("image")).arg(&folder).arg(size))?;
    Ok(folder)
}

/// Runs a line of `tests/stacks/recipes`, and leaves what the guest wrote in `folder`.
pub fn boot(recipe: &str, machine: &Machine, folder: &Path) -> Result<()> {
    let image = image(if machine.is_large { "large" } else { "small" })?;
    let drives = &machine.drives;
    std::fs::remove_dir_all(folder).ok();
    std::fs::create_dir_all(folder)?;
    // Bash 5.2 can replace its subshell with the last program of a file that it sources.
    std::fs::write(folder.join("recipe"), format!("{recipe}\nreturn\n"))?;
    let program = std::env::var_os("FSYNCPROBE_STATIC").unwrap_or(PROGRAM.into());
    std::fs::copy(program, folder.join("fsyncprobe"))?;
    for script in ["init", "recipes", "platforms"] {
        std::fs::copy(scripts().join(script), folder.join(script))?;
    }
    let emulator = image.join("emulator/usr");
    let libraries = emulator.join("lib/x86_64-linux-gnu");
    let mut qemu = Command::new(libraries.join("ld-linux-x86-64.so.2"));
    qemu.arg("--library-path").arg(&libraries).arg(emulator.join("bin/qemu-system-x86_64"));
    qemu.env("QEMU_MODULE_DIR", libraries.join("qemu")).current_dir(folder);
    for firmware in ["share/qemu", "share/seabios"] {
        qemu.arg("-L").arg(emulator.join(firmware));
    }
    qemu.args("-nodefaults -display none -nic none -no-reboot -serial file:console".split(' '));
    // Ceph needs instructions that the default CPU lacks.
    let needs_more = machine.is_large || machine.cpus.is_some();
    qemu.args(if needs_more { "-m 4096 -cpu Westmere" } else { "-m 1024" }.split(' '));
    if let Some(cpus) = machine.cpus {
        qemu.arg("-smp").arg(cpus.to_string());
    }
    if let Some(vendor) = machine.vendor {
        qemu.arg("-smbios").arg(format!("type=1,manufacturer={vendor}"));
    }
    qemu.args([
        "-append",
        "console=ttyS0 quiet panic=-1 mitigations=off",
        "-device",
        "virtio-scsi-pci",
    ]);
    qemu.args(["-virtfs", "local,path=.,mount_tag=share,security_model=none"]);
    qemu.arg("-kernel").arg(image.join("kernel")).arg("-initrd").arg(image.join("initramfs"));
    qemu.arg("-drive").arg(format!(
        "file={},format=raw,if=virtio,snapshot=on",
        image.join("system.img").display()
    ));
    let mut disks = Vec::new();
    for (number, Drive { flush, options, device }) in drives.iter().enumerate() {
        let place = if flush.is_zero() {
            std::fs::File::create(folder.join(format!("disk{number}")))?.set_len(DISK_BYTES)?;
            format!("disk{number},cache=unsafe")
        } else {
            let disk = Disk::new(DISK_BYTES)?;
            disk.behave(&Behaviour { flush: *flush, ..Behaviour::default() })?;
            let place = format!("{},cache=none", disk.device().display());
            disks.push(disk);
            place
        };
        qemu.arg("-drive").arg(format!("id=disk{number},if=none,format=raw,file={place}{options}"));
        let device = device.clone().unwrap_or_else(|| format!("scsi-hd,serial=disk{number}"));
        qemu.arg("-device").arg(format!("{device},drive=disk{number}"));
    }
    let ended = Running::start(&mut qemu)?.wait(TIMEOUT).context("the guest did not power off");
    for name in (0..drives.len()).map(|number| format!("disk{number}")).chain(["fsyncprobe".into()])
    {
        std::fs::remove_file(folder.join(name)).ok();
    }
    let ended = ended?;
    ensure!(ended.code == 0, "QEMU failed: {}", ended.stderr);
    Ok(())
}
