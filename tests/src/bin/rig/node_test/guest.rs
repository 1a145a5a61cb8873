//! A cluster of one real node: a control plane here, and a kubelet in a QEMU guest.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use runwarden_tests::chart::{operator_flags, render};
use runwarden_tests::cluster::{Cluster, ControlPlane, ExtraFlags};
use runwarden_tests::process::{Process, Scope};
use runwarden_tests::tools::{isolated, repo_path, run, runwarden_bin, tool};

use super::SYSTEM;
use super::network::{self, HOST_IP, NODE_IP, POD_RANGE, TAP};

/// Dropping it stops everything, and so does the end of this process.
pub struct Guest {
    qemu: Arc<Process>,
    _scheduler: Arc<Process>,
    control_plane: ControlPlane,
    _scope: Scope,
}

impl Guest {
    /// Boots the kernel and the disk in the folder `built`, and waits until the node is ready and
    /// has the image in `archive`. The disk is left unchanged.
    pub fn boot(built: &Path, archive: &Path) -> Self {
        network::create();
        let scope = Scope::new();
        let (certificate, key) = api_client_certificate(scope.dir());
        let control_plane = start_control_plane(&certificate, &key);
        let cluster = control_plane.cluster();
        network::expose(cluster.port());

        let files = boot_files(scope.dir(), cluster, &certificate, archive);
        let qemu = scope.spawn("guest", qemu(built, &files).env("TMPDIR", scope.dir()));
        let mut scheduler = tool("kube-scheduler");
        scheduler.args(["--secure-port=0", "--leader-elect=false", "--kubeconfig"]);
        let scheduler = scope.spawn("kube-scheduler", scheduler.arg(cluster.kubeconfig()));
        cluster.object("Node", "guest").wait_ready();
        Self {
            qemu,
            _scheduler: scheduler,
            control_plane,
            _scope: scope,
        }
    }

    pub fn cluster(&self) -> &Cluster {
        self.control_plane.cluster()
    }

    /// The file with the output of the kernel, containerd and the kubelet.
    pub fn console(&self) -> &Path {
        self.qemu.log_path()
    }
}

/// Makes the certificate and key with which the API server asks the kubelet for logs.
fn api_client_certificate(dir: &Path) -> (PathBuf, PathBuf) {
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 30 \
        -subj /CN=api-server -keyout api-client.key -out api-client.crt";
    run(tool("openssl").args(request.split(' ')).current_dir(dir)).success();
    (dir.join("api-client.crt"), dir.join("api-client.key"))
}

fn start_control_plane(certificate: &Path, key: &Path) -> ControlPlane {
    let flags = ExtraFlags {
        api_server: vec![
            format!("--advertise-address={HOST_IP}"),
            "--endpoint-reconciler-type=lease".into(),
            format!("--kubelet-client-certificate={}", certificate.display()),
            format!("--kubelet-client-key={}", key.display()),
            "--kubelet-preferred-address-types=InternalIP".into(),
        ],
        controllers: vec!["--controllers=disruption-controller".into()],
    };
    ControlPlane::start_with(&[], flags)
}

/// Makes the disk that the guest mounts as `/boot-files`.
fn boot_files(dir: &Path, cluster: &Cluster, certificate: &Path, archive: &Path) -> PathBuf {
    let (files, disk) = (dir.join("boot-files"), dir.join("boot-files.img"));
    std::fs::create_dir(&files).expect("make a folder");
    for (source, name) in [
        (&*repo_path("tests/guest/init.sh"), "init.sh"),
        (certificate, "api-client.crt"),
        (archive, "runwarden.tar"),
    ] {
        std::fs::copy(source, files.join(name)).expect("copy a file for the guest");
    }
    let kubeconfig = cluster.admin_kubeconfig("default");
    let kubeconfig = kubeconfig.replace("127.0.0.1", HOST_IP);
    std::fs::write(files.join("kubeconfig"), kubeconfig).expect("write a kubeconfig");
    let mut mke2fs = isolated("mke2fs");
    mke2fs.args(["-q", "-t", "ext4", "-d"]);
    run(mke2fs.args([&files, &disk]).arg("1G")).success();
    disk
}

/// The kernel has NVMe built in, so a root disk of that kind needs no initrd.
fn qemu(built: &Path, boot_files: &Path) -> Command {
    let machine = format!(
        "-accel tcg,thread=multi -cpu Nehalem -smp 2 -m 4096 -nodefaults -display none -no-reboot \
        -serial stdio -kernel vmlinuz \
        -drive file=disk.img,format=raw,if=none,id=root,cache=unsafe,snapshot=on \
        -device nvme,drive=root,serial=root \
        -netdev tap,id=link,ifname={TAP},script=no,downscript=no \
        -device virtio-net-pci,netdev=link,romfile="
    );
    let kernel = format!(
        "root=/dev/nvme0n1 rw rootwait init=/init console=ttyS0 quiet panic=-1 mitigations=off \
        nowatchdog apparmor=0 HOST_IP={HOST_IP} NODE_IP={NODE_IP} POD_RANGE={POD_RANGE} \
        ENGINE_IMAGE={}",
        default_engine_image()
    );
    let files = format!(
        "file={},format=raw,if=virtio,readonly=on",
        boot_files.display()
    );
    let mut qemu = isolated("qemu-system-x86_64");
    qemu.current_dir(built).args(machine.split(' '));
    qemu.args(["-append", &kernel, "-drive", &files]);
    qemu
}

/// The image of a Stack that names none: the chart's, or else the flag's default.
fn default_engine_image() -> String {
    let manifests = render(SYSTEM, &[]);
    let mut flags = manifests.iter().flat_map(operator_flags);
    let of_chart = flags.find_map(|flag| Some(flag.strip_prefix("--opentofu-image=")?.to_owned()));
    let of_flag = || {
        let help = run(isolated(runwarden_bin()).args(["operator", "--help"])).success();
        let (_, text) = help.split_once("--opentofu-image <")?;
        let (_, default) = text.split_once("[default:")?;
        Some(default.split_once(']')?.0.trim().to_owned())
    };
    of_chart
        .or_else(of_flag)
        .expect("--opentofu-image has a default")
}
