//! Hosts in network namespaces of their own, joined by a bridge.

use std::fs;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;

use orca_tests::{Node, TestEnvironment, wait_until};

pub struct Lan {
    environment: Arc<TestEnvironment>,
    switch: Namespace,
    hosts: u8,
    delays: Vec<Helper>,
}

pub struct Host {
    // Dropped before the namespace that it runs in.
    pub node: Node,
    pub namespace: Namespace,
    number: u8,
}

impl Lan {
    pub fn new() -> Self {
        let switch = Namespace::new();
        switch.run("ip link add lan up type bridge");
        Self { environment: TestEnvironment::new(), switch, hosts: 0, delays: Vec::new() }
    }

    /// A host at 10.77.0.N whose node, not yet running, listens on every interface as by default.
    pub fn host(&mut self, name: &str) -> Host {
        self.hosts += 1;
        let (namespace, number) = (Namespace::new(), self.hosts);
        self.switch.run(&format!(
            "ip link add port{number} up master lan type veth peer name eth0 netns {}",
            namespace.0.0.id()
        ));
        namespace.run(&format!(
            "ip link set lo up; ip link set eth0 up; ip address add 10.77.0.{number}/24 dev eth0"
        ));
        let mut node = Node::new(&self.environment, name);
        node.launcher.splice(..0, ["nsenter".into(), namespace.flag().into()]);
        node.listen = "[::]:6768".to_owned();
        Host { node, namespace, number }
    }

    /// Delays each packet to and from `host`. The kernel may lack netem, so wirefilter does it.
    pub fn delay(&mut self, host: &Host, milliseconds: u32) {
        let (number, socket) =
            (host.number, self.environment.root().join(format!("vde{}", host.number)));
        self.switch.run(&format!(
            "ip link add side{number} up type bridge; ip link set port{number} master side{number}
             ip tuntap add near{number} mode tap; ip link set near{number} up master side{number}
             ip tuntap add far{number} mode tap; ip link set far{number} up master lan"
        ));
        self.delays.push(self.switch.spawn(&format!(
            "exec vde_switch --hub --tap near{number} --sock {}",
            socket.display()
        )));
        wait_until("the hub is up", || socket.join("ctl").exists());
        self.delays.push(self.switch.spawn(&format!(
            "exec wirefilter -v {}:tap://far{number} -d {milliseconds}",
            socket.display()
        )));
        wait_until("packets pass", || {
            self.switch.output("bridge link").matches("state forwarding").count()
                >= usize::from(self.hosts) + 2
        });
    }

    pub fn set_mtu(&self, host: &Host, mtu: u32) {
        host.namespace.run(&format!("ip link set eth0 mtu {mtu}"));
        self.switch.run(&format!("ip link set port{} mtu {mtu}", host.number));
    }
}

impl Host {
    /// Replaces the firewall. The rules apply to what arrives from the network.
    pub fn filter(&self, rules: &str) {
        let table = format!(
            "table inet test {{ chain in {{ type filter hook input priority 0; iif lo accept; {rules}; }}; }}"
        );
        self.namespace.run(&format!("nft flush ruleset; nft '{}'", table.replace("; ;", ";")));
    }
}

pub struct Namespace(Helper);

impl Namespace {
    fn new() -> Self {
        let holder = Helper::spawn(Command::new("unshare").args(["--net", "cat"]));
        let own = fs::read_link("/proc/self/ns/net").unwrap();
        wait_until("the namespace exists", || {
            fs::read_link(format!("/proc/{}/ns/net", holder.0.id())).unwrap() != own
        });
        Self(holder)
    }

    pub fn run(&self, script: &str) {
        self.output(script);
    }

    fn output(&self, script: &str) -> String {
        let output = self.shell(script).output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn spawn(&self, script: &str) -> Helper {
        Helper::spawn(&mut self.shell(script))
    }

    fn shell(&self, script: &str) -> Command {
        let mut command = Command::new("nsenter");
        command.args([&self.flag(), "sh", "-ec", script]);
        command
    }

    fn flag(&self) -> String {
        format!("--net=/proc/{}/ns/net", self.0.0.id())
    }
}

/// A process that lasts as long as this value.
struct Helper(Child);

impl Helper {
    fn spawn(command: &mut Command) -> Self {
        Self(
            command
                .stdin(Stdio::piped())
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        )
    }
}

impl Drop for Helper {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
