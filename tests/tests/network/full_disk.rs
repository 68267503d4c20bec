//! A node whose disk fills up.

use std::fs;
use std::process::Command;

use orca_tests::script::report;
use orca_tests::{Node, TestEnvironment, expect_string};

/// A node whose `ORCA_HOME` is a small file system of its own.
pub struct SmallDiskNode(pub Node);

impl SmallDiskNode {
    pub fn new(environment: &std::sync::Arc<TestEnvironment>, name: &str) -> Self {
        let node = Node::new(environment, name);
        assert!(
            Command::new("mount")
                .args(["-t", "tmpfs", "-o", "size=16m,mode=700", "tmpfs"])
                .arg(&node.home)
                .status()
                .unwrap()
                .success()
        );
        node.serve(&[]);
        Self(node)
    }

    pub fn fill(&self) {
        assert_eq!(
            fs::write(self.0.home.join("filler"), vec![1; 17 << 20]).unwrap_err().kind(),
            std::io::ErrorKind::StorageFull
        );
    }

    pub fn free_disk_space(&self) {
        fs::remove_file(self.0.home.join("filler")).unwrap();
    }
}

impl Drop for SmallDiskNode {
    fn drop(&mut self) {
        let _ = fs::remove_file(self.0.home.join("filler"));
        let _ = self.0.command(&["shutdown", "--all"]).output();
        let _ = Command::new("umount").arg("--lazy").arg(&self.0.home).status();
    }
}

#[test]
#[ignore = "needs a mount namespace"]
fn a_full_run_home_refuses_changes_and_continues_reading() {
    let environment = TestEnvironment::new();
    let (disk, other) = (SmallDiskNode::new(&environment, "home"), environment.start_node("box"));
    let home = &disk.0;
    home.join(&other);
    let local = home.start_agent(home, "pi", "SAY here");
    let remote = home.start_agent(
        &other,
        "codex",
        &format!("RUN fake-agent await go\n{}SAY over", report("succeeded", "kept")),
    );
    local.wait_for_condition("idle");
    let before = home.run_orchestration(&["task-list"]);
    disk.fill();

    let changes: [&[&str]; 4] = [
        &["send", &local.id, "SAY no"],
        &["start", "--agent", "pi", "SAY no"],
        &["orchestration", "task-create", "--spec", "no"],
        &["orchestration", "run-create"],
    ];
    for args in changes {
        assert!(
            expect_string(&home.expect_error("storage_unavailable", args)["message"])
                .contains("disk is full")
        );
    }
    fs::write(environment.work_directory().join("go"), "").unwrap();
    remote.wait_for_answer("over");
    assert_eq!(home.expect_one_mail()["body"], "here");
    assert_eq!((home.run_orchestration(&["task-list"]), local.read_prompts().len()), (before, 1));

    disk.free_disk_space();
    assert_eq!(home.expect_one_mail()["body"], "kept");
    home.restart(&[]);
    local.send_input("SAY again");
    assert_eq!(
        [&home.expect_one_mail()["body"], &home.get_task(&remote.receipt["taskId"])["status"]],
        ["again", "completed"]
    );
}

#[test]
#[ignore = "needs a mount namespace"]
fn a_full_workers_node_holds_what_it_is_sent_until_it_has_disk_space() {
    let environment = TestEnvironment::new();
    let (home, disk) = (environment.start_node("home"), SmallDiskNode::new(&environment, "box"));
    home.join(&disk.0);
    let worker = home.start_agent(
        &disk.0,
        "claude",
        &format!("RUN fake-agent await go\n{}SAY one", report("succeeded", "refused")),
    );
    disk.fill();
    let receipt = worker.send_input("SAY two");
    assert!(
        receipt["state"] == "queued"
            && expect_string(&receipt["waitingFor"]).contains("disk is full"),
        "{receipt}"
    );
    home.expect_error("storage_unavailable", &["start", "--on", "box", "--command", "true"]);
    fs::write(environment.work_directory().join("go"), "").unwrap();
    assert!(worker.wait_for_text("one").texts().concat().contains("storage_unavailable"));

    disk.0.restart(&[]);
    worker.wait_for_text("one");
    disk.free_disk_space();
    assert_eq!(
        home.expect_mail(2).iter().map(|it| expect_string(&it["body"])).collect::<Vec<_>>(),
        ["one", "two"]
    );
    assert_eq!(worker.read_prompts().len(), 2);
}
