//! Teams and their workers are made, counted and ended.

use std::thread;

use orca_tests::git::Checkout;
use orca_tests::team::{Client, Lead, spec};
use orca_tests::{TestEnvironment, expect_array, expect_string, wait_until};
use serde_json::{Value, json};

#[test]
fn a_lead_has_one_team_at_a_time_and_a_query_creates_none() {
    let home = TestEnvironment::new().start_node("home");
    let lead = Client::named(&home, "editor");
    let info = lead.expect_ok("get_workspace_info", json!({}));
    assert_eq!(
        [&info["workflow"], &info["worker_count"], &info["nodes"][0]["name"]],
        [&json!(null), &json!(0), &json!("home")]
    );
    lead.expect_error("NOT_FOUND", "create_worker", spec("dev", json!({})));
    lead.expect_error("NOT_ENABLED", "end_team", json!({}));
    assert_eq!(home.run_orchestration(&["run-list"])["runs"], json!([]));

    let first = lead.expect_ok("start_team", json!({}));
    assert_eq!(
        [&first["worker_permission_mode"], &first["reused"]],
        [&json!("auto"), &json!(false)]
    );
    lead.expect_error("ALREADY_ENABLED", "start_team", json!({}));
    let again = lead.expect_ok("start_team", json!({"worker_permission_mode": "auto"}));
    assert_eq!([&again["team_id"], &again["reused"]], [&first["team_id"], &json!(true)]);
    let dev = lead.create("dev", json!({}));
    assert_eq!(
        (lead.status(&dev)["status"].take(), expect_string(&dev.created["working_dir"])),
        (json!("idle"), home.environment.work_directory().display().to_string())
    );

    lead.expect_ok("end_team", json!({}));
    assert_eq!(home.expect_ok(&["terminal", "list"])["totalCount"], 0);
    assert_ne!(lead.expect_ok("start_team", json!({}))["team_id"], first["team_id"]);
    assert!(lead.list_labels().is_empty());
    lead.expect_error("NOT_FOUND", "send_to_worker", dev.message("hello"));
}

#[test]
fn labels_are_unique_whatever_their_case_and_free_again_after_archiving() {
    let home = TestEnvironment::new().start_node("home");
    let lead = Client::with_team(&home);
    let dev = lead.create(" Dev_1 ", json!({}));
    lead.create("x-", json!({}));
    lead.expect_error("DUPLICATE_LABEL", "create_worker", spec("DEV_1", json!({})));
    assert_eq!(lead.list_labels(), ["x-", "dev_1"]);
    lead.expect_ok("archive_worker", dev.id_parameters());
    lead.expect_error("ARCHIVED", "send_to_worker", dev.message("hello"));
    lead.expect_error("WORKER_NOT_FOUND", "worker_status", dev.id_parameters());
    home.expect_error("dispatch_inactive", &["send", &dev.worker.id, "hello"]);
    assert_ne!(lead.create("dev_1", json!({})).id, dev.id);
}

#[test]
fn a_label_that_differs_from_its_dispatch_label_is_refused() {
    let home = TestEnvironment::new().start_node("home");
    let dev = home.expect_ok(&["team", "create", "dev", "--agent", "codex"]);
    for label in ["_dev", "-dev", "_lead", "_"] {
        let error = home
            .expect_error("INVALID_PARAMS", &["team", "create", "--agent", "codex", "--", label]);
        assert!(error.to_string().contains("starts with a letter or a digit"), "{error}");
    }
    assert_eq!(home.expect_ok(&["team", "ls"])["count"], 1);
    assert_eq!(home.expect_ok(&["stop", "dev"])["dispatchId"], dev["worker_session_id"]);
}

#[test]
fn the_soft_limit_warns_and_the_hard_one_refuses_even_in_a_race() {
    let home = TestEnvironment::new().start_node("home");
    let lead = Client::with_team(&home);
    home.expect_error("invalid_argument", &["team", "settings", "--soft-limit", "9"]);
    home.expect_ok(&["team", "settings", "--soft-limit", "1", "--hard-limit", "4"]);
    let (first, second) = (lead.create("a", json!({})), lead.create("b", json!({})));
    assert_eq!(
        [&first.created["warning"], &second.created["warning"]],
        [&json!(null), &json!("WORKER_LIMIT_SOFT_EXCEEDED")]
    );
    assert_eq!(
        second.created["limit"],
        json!({"hard_limit": 4, "occupied_slots": 2, "remaining_slots": 2})
    );

    let race = |labels: [&str; 4]| {
        let create = |label| {
            Client::named(&home, "editor").call("create_worker", spec(label, json!({})))["errorCode"].take()
        };
        thread::scope(|scope| {
            labels.map(|label| scope.spawn(move || create(label))).map(|it| it.join().unwrap())
        })
    };
    let codes = race(["same"; 4]);
    assert_eq!(codes.iter().filter(|it| it.is_null()).count(), 1);
    assert!(
        codes.iter().flat_map(Value::as_str).all(|it| [
            "DUPLICATE_LABEL",
            "WORKER_CREATION_IN_PROGRESS"
        ]
        .contains(&it)),
        "{codes:?}"
    );
    assert_eq!(
        race(["c", "d", "e", "f"]).iter().filter(|it| *it == "WORKER_LIMIT_HARD_EXCEEDED").count(),
        3
    );
    assert_eq!(
        lead.expect_error("WORKER_LIMIT_HARD_EXCEEDED", "create_worker", spec("g", json!({})))["limit"]
            ["remaining_slots"],
        0
    );
    assert_eq!(home.expect_ok(&["terminal", "list"])["totalCount"], 4);
}

#[test]
fn a_batch_keeps_its_successes_and_accounts_for_every_worker() {
    let (home, other) = TestEnvironment::new().start_pair();
    let lead = Client::with_team(&home);
    home.expect_ok(&["team", "settings", "--soft-limit", "3", "--hard-limit", "3"]);
    let batch = |labels: &[&str]| json!({"workers": labels.iter().map(|it| spec(it, json!({"initial_task": "SAY hi"}))).collect::<Vec<_>>()});
    lead.expect_error("INVALID_PARAMS", "create_workers", batch(&["a", "b", "A"]));
    lead.expect_error("INVALID_PARAMS", "create_workers", batch(&["a"]));
    lead.create("b", json!({}));

    let made = lead.expect_ok("create_workers", batch(&["a", "b", "c", "d", "e"]));
    let column = |made: &Value, name: &str| {
        expect_array(&made["results"]).iter().map(|it| it[name].clone()).collect::<Vec<_>>()
    };
    assert_eq!(column(&made, "status"), ["created", "failed", "created", "failed", "skipped"]);
    assert_eq!(
        [
            &made["results"][0]["dispatched"],
            &made["results"][1]["error_code"],
            &made["stop_reason"]
        ],
        [&json!(true), &json!("DUPLICATE_LABEL"), &json!("WORKER_LIMIT_HARD_EXCEEDED")]
    );
    let counts = ["request", "attempted", "success", "failure", "skipped", "not_created"]
        .map(|it| made[format!("{it}_count")].clone());
    assert_eq!(
        (counts, &made["limit"]["occupied_slots"]),
        ([5, 4, 2, 2, 1, 3].map(Value::from), &json!(3))
    );
    assert!(expect_string(&made["user_report"]).starts_with("Created 2 of 5 workers. b failed"));

    home.expect_ok(&["team", "settings", "--hard-limit", "8"]);
    other.kill();
    let stopped = lead.expect_error("HOST_NOT_READY", "create_workers", json!({"workers": [spec("f", json!({})), spec("g", json!({"node": "box"})), spec("h", json!({}))]}));
    assert_eq!(column(&stopped, "status"), ["created", "failed", "skipped"]);
    assert_eq!(lead.list_labels(), ["f", "c", "a", "b"]);
}

#[test]
fn a_spec_is_no_way_out_of_a_sandbox_and_a_bad_one_changes_nothing() {
    let home = TestEnvironment::new().start_node("home");
    let lead = Client::with_team(&home);
    let bad = [
        json!({"label": "two words"}),
        json!({"label": "x".repeat(33)}),
        json!({"role": ""}),
        json!({"agent": "grok"}),
        json!({"initial_task": " "}),
        json!({"model": "--dangerously-bypass-approvals-and-sandbox"}),
        json!({"provider_id": "x\"\nsandbox_mode=\"danger-full-access"}),
        json!({"repo": "path:/"}),
        json!({"repo": "unregistered"}),
        json!({"worktree": "path:/"}),
        json!({"node": "nowhere"}),
        json!({"arguments": ["-s", "danger-full-access"]}),
        json!({"permission_mode": "bypassPermissions"}),
        json!({"agent": "claude-code", "fast": true}),
    ];
    for fields in bad {
        lead.expect_error("INVALID_PARAMS", "create_worker", spec("dev", fields));
    }
    lead.expect_error(
        "PROVIDER_ROUTE_UNAVAILABLE",
        "create_worker",
        spec("dev", json!({"agent": "claude-code", "provider_id": "x"})),
    );
    assert!(
        lead.list_labels().is_empty() && home.expect_ok(&["ls", "--all"])["workers"] == json!([])
    );
}

#[test]
fn a_worker_that_waits_at_a_dialog_keeps_its_task_and_tells_its_lead() {
    let home = TestEnvironment::new().start_node("home");
    let codex = home.environment.root().join("bin/codex");
    let real = home.environment.root().join("tmp/codex");
    std::fs::rename(&codex, &real).unwrap();
    std::fs::write(&codex, format!("#!/bin/sh\nexec {} --trust-dialog \"$@\"\n", real.display()))
        .unwrap();
    std::fs::set_permissions(&codex, std::os::unix::fs::PermissionsExt::from_mode(0o755)).unwrap();
    let lead = Client::with_team(&home);
    let dev = lead.create("dev", json!({"initial_task": "SAY at last"}));
    assert_eq!(
        [&dev.created["dispatched"], &dev.created["dispatch_outcome"]["wakeKind"]],
        [&json!(false), &json!("queued")]
    );
    assert!(lead.expect_reports(1)[0].starts_with("[Blocked]"));
    let first = json!({"worker_id": dev.id, "queued_message_id": dev.created["queued_message_id"]});
    lead.expect_error("MESSAGE_CONSUMING", "cancel_queued_message", first);
    lead.expect_error("BUSY", "idle_worker", dev.id_parameters());
    assert_eq!(
        lead.expect_ok("get_worker_queue_status", dev.id_parameters())["queue"][0]["consuming"],
        true
    );
    assert_eq!(lead.expect_ok("get_workspace_info", json!({}))["workers"][0]["queued_count"], 1);
    dev.worker.send(&["--enter"]);
    assert_eq!(lead.expect_reports(1), ["[Bridged: finished]\nat last"]);
}

#[test]
fn a_reviewer_starts_locally_from_a_remote_developers_result() {
    let (home, other) = TestEnvironment::new().start_pair();
    let checkout = Checkout::new(&home, "app");
    Checkout::new(&other, "library").expect_ok(&["repo", "add"]);
    let lead = Client::of(&home, checkout.command(&["mcp", "--lead"]));
    lead.expect_ok("start_team", json!({}));
    let nodes = lead.expect_ok("get_workspace_info", json!({}))["nodes"].take();
    assert_eq!(
        [&nodes[0]["name"], &nodes[0]["repos"], &nodes[1]["yours"]],
        [&json!("box"), &json!(["library"]), &json!(true)]
    );

    let dev = lead.create("dev", json!({"node": "box", "initial_task": "RUN echo two >> a.txt"}));
    lead.expect_reports(1);
    assert!(
        expect_string(&lead.expect_ok("diff_worker", dev.id_parameters())["patch"])
            .ends_with(" one\n+two\n")
    );
    let reviewer = lead.create("review", json!({"base": "dev"}));
    assert_eq!(Checkout::of(&home, &reviewer.worker).read("a.txt"), "one\ntwo\n");
    assert_eq!(lead.expect_ok("pull_worker", dev.id_parameters())["branch"], "orca/dev");
    assert_eq!(
        (checkout.git(&["show", "orca/dev:a.txt"]), checkout.read("a.txt")),
        ("one\ntwo".to_owned(), "one\n".to_owned())
    );

    lead.expect_ok("archive_worker", reviewer.id_parameters());
    checkout.git(&["branch", "orca/review"]);
    let again =
        lead.create("review", json!({"base": "dev", "initial_task": "RUN echo more > b.txt"}));
    lead.expect_reports(1);
    assert!(
        expect_string(&lead.expect_ok("pull_worker", again.id_parameters())["branch"])
            .starts_with("orca/review-")
    );

    let unpulled =
        lead.create("more", json!({"node": "box", "initial_task": "RUN echo three >> a.txt"}));
    lead.expect_reports(1);
    other.kill();
    assert!(
        expect_string(&lead.expect_ok("end_team", json!({}))["instruction"])
            .contains("has not answered")
    );
    other.serve(&[]);
    wait_until("the node that was offline has stopped its workers", || {
        other.expect_ok(&["terminal", "list"])["totalCount"] == 0
            && !Checkout::of(&home, &dev.worker).root.exists()
    });
    assert_eq!(Checkout::of(&home, &unpulled.worker).read("a.txt"), "one\nthree\n");
}
