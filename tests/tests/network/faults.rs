//! Network faults. In each case pages stay exact and the link recovers automatically.

use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

use orca_tests::{Node, wait_until};

use crate::Conversation;
use crate::lan::{Host, Lan};

/// Two hosts, on a network that `prepare` has set up, with `a` having joined `b`.
fn start_pair(prepare: impl FnOnce(&mut Lan, &mut Host, &mut Host)) -> (Lan, Host, Host) {
    let mut lan = Lan::new();
    let (mut a, mut b) = (lan.host("a"), lan.host("b"));
    prepare(&mut lan, &mut a, &mut b);
    a.node.serve(&[]);
    b.node.serve(&[]);
    a.node.join(&b.node);
    (lan, a, b)
}

fn start_in_both_directions<'a>(a: &'a Host, b: &'a Host) -> [Conversation<'a>; 2] {
    [Conversation::start(&a.node, &b.node), Conversation::start(&b.node, &a.node)]
}

/// Waits without asking for the peer, since asking would make the node dial.
fn wait_for_reconnection(node: &Node) {
    wait_until("the link is back", || node.expect_ok(&["ls"])["workers"][0]["stale"] == false);
}

fn wait_until_unreachable(node: &Node) {
    wait_until("the peer is known to be down", || {
        node.expect_ok(&["ls"])["workers"][0]["stale"] == true
    });
}

#[test]
#[ignore = "needs network namespaces"]
fn one_side_that_can_dial_is_enough() {
    // As behind a NAT: a's packets leave from a port that its descriptor does not list, and nothing else gets in.
    let (_lan, a, b) = start_pair(|_, a, _| {
        a.filter("ct state new meta l4proto udp drop");
        a.namespace.run("nft 'table ip nat { chain out { type nat hook postrouting priority 100; meta l4proto udp masquerade to :40000; }; }'");
    });
    let mut conversations = start_in_both_directions(&a, &b);
    for restarted in [&b, &a] {
        restarted.node.restart(&[]);
        conversations.iter_mut().rev().for_each(|it| it.append_and_verify(60, 500));
    }
}

#[test]
#[ignore = "needs network namespaces"]
fn full_pages_cross_a_1280_byte_link() {
    let (_lan, a, b) = start_pair(|lan, a, _| lan.set_mtu(a, 1_280));
    start_in_both_directions(&a, &b).iter_mut().for_each(|it| it.append_and_verify(150, 7_900));
}

#[test]
#[ignore = "needs network namespaces"]
fn nodes_connect_over_ipv6_alone() {
    let (_lan, a, b) = start_pair(|_, a, b| {
        for (host, number) in [(a, 1), (b, 2)] {
            host.namespace.run(&format!(
                "ip -4 address flush dev eth0; ip address add fd77::{number}/64 dev eth0 nodad"
            ));
        }
    });
    start_in_both_directions(&a, &b).iter_mut().for_each(|it| it.append_and_verify(5, 10));
}

#[test]
#[ignore = "needs network namespaces"]
fn pages_are_exact_under_loss_and_delay() {
    let (_lan, a, b) = start_pair(|lan, a, b| {
        lan.delay(a, 100);
        [a, b]
            .iter()
            .for_each(|host| host.filter("meta l4proto udp numgen random mod 100 < 5 drop"));
    });
    for mut conversation in start_in_both_directions(&a, &b) {
        (0..10).for_each(|_| conversation.append_and_verify(12, 600));
    }
}

#[test]
#[ignore = "needs network namespaces"]
fn a_warm_read_is_one_round_trip() {
    let round_trip = Duration::from_millis(300);
    let (_lan, a, b) = start_pair(|lan, a, _| lan.delay(a, 150));
    let mut conversation = Conversation::start(&a.node, &b.node);
    conversation.append_and_verify(40, 600);
    // The quickest of several counts trips, however busy the machine is.
    let read = |_| {
        let started = Instant::now();
        assert_eq!(conversation.worker.read(&[]).texts().len(), 40);
        started.elapsed()
    };
    let quickest = (0..8).map(read).min().unwrap();
    assert!((round_trip..round_trip * 3 / 2).contains(&quickest), "{quickest:?}");
}

#[test]
#[ignore = "needs network namespaces"]
fn a_partition_heals_and_meanwhile_slows_nothing_else() {
    let (mut lan, a, b) = start_pair(|_, _, _| {});
    let c = lan.host("c");
    c.node.serve(&[]);
    c.node.join(&a.node);
    let (mut unaffected, mut conversations) =
        (Conversation::start(&a.node, &c.node), start_in_both_directions(&a, &b));
    b.filter("drop");
    b.namespace.run("nft 'table inet test { chain out { type filter hook output priority 0; oif eth0 drop; }; }'");
    let mut blocked = a.node.spawn_json_stream(&conversations[0].worker.build_read_args(&[]));
    unaffected.append_and_verify(5, 10);
    assert!(blocked.child.try_wait().unwrap().is_none(), "the other read waited for the dead peer");
    assert_eq!(blocked.next().unwrap()["error"]["code"], "remote_runtime_unavailable");
    wait_until_unreachable(&b.node);
    let listed = a.node.expect_ok(&["ls"])["workers"].clone();
    assert_eq!(
        (&listed[0]["stale"], &listed[0]["status"]["agent"], &listed[1]["stale"]),
        (&true.into(), &"unknown".into(), &false.into())
    );

    b.namespace.run("nft flush ruleset");
    wait_for_reconnection(&a.node);
    conversations.iter_mut().for_each(|it| it.append_and_verify(5, 10));
}

#[test]
#[ignore = "needs network namespaces"]
fn a_node_is_found_at_its_new_address() {
    let (_lan, a, b) = start_pair(|_, _, _| {});
    let mut conversations = start_in_both_directions(&a, &b);
    // First the side that dialled, then the other, whose connection cannot migrate.
    for (host, number) in [(&a, 101), (&b, 102)] {
        host.namespace.run(&format!(
            "ip -4 address flush dev eth0; ip address add 10.77.0.{number}/24 dev eth0"
        ));
        wait_for_reconnection(&a.node);
        wait_for_reconnection(&b.node);
        conversations.iter_mut().for_each(|it| it.append_and_verify(5, 10));
    }
    // With nothing left in memory, only the stored descriptors have the two addresses.
    a.node.kill();
    b.node.kill();
    a.node.serve(&[]);
    b.node.serve(&[]);
    conversations.iter_mut().for_each(|it| it.append_and_verify(5, 10));
}

#[test]
#[ignore = "needs network namespaces"]
fn a_node_that_slept_for_a_minute_comes_back() {
    let (_lan, a, b) = start_pair(|_, _, _| {});
    let (mut conversations, pid) = (start_in_both_directions(&a, &b), b.node.pid().to_string());
    let mut follower = a.node.spawn_json_stream(&[
        "read",
        "-f",
        "--cursor",
        &conversations[0].page.cursor(),
        &conversations[0].worker.id,
    ]);
    follower.next();
    let signal =
        |name: &str| assert!(Command::new("kill").args([name, &pid]).status().unwrap().success());
    signal("-STOP");
    // The length of the sleep is the scenario.
    thread::sleep(Duration::from_secs(60));
    signal("-CONT");
    wait_for_reconnection(&a.node);
    conversations.iter_mut().for_each(|it| it.append_and_verify(1, 10));
    let followed = follower.next().unwrap();
    assert_eq!(orca_tests::Page(followed["result"].clone()).texts(), ["0000000000"], "{followed}");
}

#[test]
#[ignore = "needs network namespaces"]
fn both_sides_may_dial_at_once() {
    let (_lan, a, b) = start_pair(|lan, a, _| lan.delay(a, 150));
    let mut conversations = start_in_both_directions(&a, &b);
    for _ in 0..4 {
        a.node.kill();
        b.node.kill();
        thread::scope(|scope| {
            for (host, conversation) in [&a, &b].into_iter().zip(&mut conversations) {
                scope.spawn(move || {
                    host.node.serve(&[]);
                    conversation.append_and_verify(3, 10);
                });
            }
        });
    }
}

#[test]
#[ignore = "needs network namespaces"]
fn clocks_may_be_an_hour_apart() {
    let library = format!(
        "LD_PRELOAD=/usr/lib/{}-linux-gnu/faketime/libfaketime.so.1",
        std::env::consts::ARCH
    );
    for offset in ["FAKETIME=+1h", "FAKETIME=-1h"] {
        let skew = ["env", &library, offset, "FAKETIME_DONT_FAKE_MONOTONIC=1"].map(Into::into);
        let (_lan, a, b) = start_pair(|_, _, b| drop(b.node.launcher.splice(..0, skew)));
        let now = |host: &Host| {
            host.node.expect_ok(&["mesh", "list"])["nodes"][0]["lastContact"].as_i64().unwrap()
        };
        assert!((now(&a) - now(&b)).abs() > 3_000_000, "the clocks agree");
        start_in_both_directions(&a, &b).iter_mut().for_each(|it| it.append_and_verify(5, 10));
        b.node.expect_ok(&["mesh", "remove", "a"]);
        a.node.wait_for_peers(&[]);
    }
}
