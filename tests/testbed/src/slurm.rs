//! A real Slurm of one node, on loopback, that lasts as long as its value.

use crate::{Running, wait_until};
use std::{fs, net::TcpListener, os::unix::fs::MetadataExt, process::Command};
use tempfile::TempDir;

pub struct Slurm {
    _daemons: [Running; 2],
    folder: TempDir,
}

impl Slurm {
    /// Nothing unless this is root, as whom the daemon must run.
    pub fn start() -> Option<Self> {
        if fs::metadata("/proc/self").expect("there is a /proc").uid() != 0 {
            crate::skipped("the test with Slurm", "slurmd needs root");
            return None;
        }
        let folder = TempDir::new().expect("there is a temporary folder");
        let free =
            [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").expect("there is a free port"));
        let [controller, node] = free.map(|port| port.local_addr().expect("it is bound").port());
        let host = fs::read_to_string("/proc/sys/kernel/hostname").expect("there is a /proc");
        let host = host.trim().split('.').next().unwrap_or_default();
        let at = folder.path().display();
        let settings = format!(
            "ClusterName=test\nSlurmctldHost={host}(127.0.0.1)\nSlurmctldPort={controller}\nSlurmdPort={node}\nSlurmUser=root\n\
             AuthType=auth/none\nCredType=cred/none\nCommunicationParameters=NoCtldInAddrAny,NoInAddrAny\n\
             ProctrackType=proctrack/linuxproc\nTaskPlugin=task/none\nMpiDefault=none\nMailProg=/bin/true\nKillWait=60\n\
             StateSaveLocation={at}\nSlurmdSpoolDir={at}\nSlurmctldPidFile={at}/controller.pid\nSlurmdPidFile={at}/node.pid\n\
             SlurmctldLogFile={at}/controller.log\nSlurmdLogFile={at}/node.log\nSlurmdParameters=config_overrides\n\
             NodeName={host} NodeAddr=127.0.0.1 CPUs=8\nPartitionName=all Nodes=ALL Default=YES State=UP\n"
        );
        fs::write(folder.path().join("slurm.conf"), settings).expect("the folder is writable");
        let daemon = |name: &str| {
            let mut command = Command::new(format!("/usr/sbin/{name}"));
            command
                .arg("-D")
                .env("SLURM_CONF", folder.path().join("slurm.conf"));
            Running::start(command)
        };
        let slurm = Self {
            _daemons: ["slurmctld", "slurmd"].map(daemon),
            folder,
        };
        wait_until("Slurm's node is idle", || {
            slurm
                .command("sinfo -h -o %t")
                .output()
                .is_ok_and(|output| output.stdout == b"idle\n")
        });
        Some(slurm)
    }

    pub fn settings(&self) -> String {
        self.folder.path().join("slurm.conf").display().to_string()
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new("env");
        command
            .args(line.split(' '))
            .env("SLURM_CONF", self.settings());
        command
    }
}
