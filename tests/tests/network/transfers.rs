//! Transfers of code that fail.

use orca_tests::git::{Checkout, generate_random_bytes};
use orca_tests::{Node, TestEnvironment, wait_until};
use serde_json::{Value, json};

use crate::full_disk::SmallDiskNode;
use crate::lan::Lan;

const START: [&str; 6] = ["start", "--on", "box", "--agent", "pi", "SAY there"];

fn count_entries(node: &Node, directory: &str) -> usize {
    node.home.join(directory).read_dir().unwrap().count()
}

#[test]
#[ignore = "needs network namespaces"]
fn a_link_that_is_cut_in_a_transfer_leaves_nothing_half_made() {
    let mut lan = Lan::new();
    let (home, other) = (lan.host("home"), lan.host("box"));
    [&home, &other].iter().for_each(|host| host.node.serve(&[]));
    home.node.join(&other.node);
    let checkout = Checkout::new(&home.node, "app");
    checkout.write("large.bin", generate_random_bytes(8_000_000));
    let cut_after_delay = "meta l4proto udp quota over 2 mbytes drop";

    other.filter(cut_after_delay);
    let start = checkout.command(&START).arg("--json").output().unwrap();
    let error = serde_json::from_slice::<Value>(&start.stdout).unwrap()["error"].take();
    assert!(
        error["code"] == "remote_runtime_unavailable"
            && error["message"].to_string().contains("link broke"),
        "{error}"
    );
    wait_until("the partial mirror is deleted", || count_entries(&other.node, "tmp") == 0);
    assert_eq!(
        (count_entries(&other.node, "repos"), &home.node.expect_ok(&["ls"])["workers"]),
        (0, &json!([]))
    );
    other.filter("");
    let worker = checkout.start(&other.node, &[]);

    Checkout::of(&home.node, &worker).write("result.bin", generate_random_bytes(8_000_000));
    let objects =
        || checkout.git(&["count-objects", "--verbose"]) + &checkout.git(&["for-each-ref"]);
    let before = objects();
    home.filter(cut_after_delay);
    checkout.expect_error("remote_runtime_unavailable", &["pull", &worker.id]);
    assert_eq!(objects(), before);
    home.filter("");
    checkout.expect_ok(&["pull", &worker.id]);
}

#[test]
#[ignore = "needs a mount namespace"]
fn a_disk_that_fills_in_a_transfer_or_a_checkout_is_left_clean() {
    let environment = TestEnvironment::new();
    let (home, disk) = (environment.start_node("home"), SmallDiskNode::new(&environment, "box"));
    home.join(&disk.0);
    let checkout = Checkout::new(&home, "app");
    // The first does not fit as a pack, and the second only once it is unpacked.
    for contents in [generate_random_bytes(20_000_000), vec![b'x'; 20_000_000]] {
        checkout.write("large.bin", contents);
        let message = checkout.expect_error("git_failed", &START);
        assert!(
            message.contains("No space left") || message.contains("unable to write"),
            "{message}"
        );
        assert_eq!(
            (
                count_entries(&disk.0, "tmp"),
                count_entries(&disk.0, "worktrees"),
                &home.expect_ok(&["ls"])["workers"]
            ),
            (0, 0, &json!([]))
        );
    }
    checkout.write("large.bin", "small");
    assert_eq!(
        Checkout::of(&home, &checkout.start(&disk.0, &[]))
            .git(&["worktree", "list"])
            .lines()
            .count(),
        2
    );
}
