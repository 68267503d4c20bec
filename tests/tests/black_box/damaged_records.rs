//! A report outlasts a record that cannot be decoded, on either node.
#![cfg(unix)]

use orca_tests::{Node, TestEnvironment, expect_array, wait_until};

/// Stops `node`, applies `update` to its database, and starts it again.
fn edit_database(node: &Node, update: &str) {
    node.kill();
    rusqlite::Connection::open(node.home.join("orca.db")).unwrap().execute_batch(update).unwrap();
    node.serve(&[]);
}

fn list_failed_checks(node: &Node) -> Vec<String> {
    let checks = expect_array(&node.run_json(&["doctor"])["result"]["checks"]);
    let failed = checks.iter().filter(|check| check["state"] == "failed");
    failed.map(|check| check["name"].as_str().unwrap().to_owned()).collect()
}

/// Starts a command on `remote` that reports once [`request_report`] is called.
fn start_reporter(home: &Node, remote: &Node) {
    let command = "until [ -e go ]; do sleep 0.1; done; ORCA_NO_AUTOSTART=1 orca orchestration send \
                   --type worker_done --outcome succeeded --body RESULT --json > out; mv out receipt; cat";
    home.start(remote, &["--command", command]).expect_ready();
}

fn request_report(remote: &Node) {
    let directory = remote.environment.work_directory();
    std::fs::write(directory.join("go"), "").unwrap();
    wait_until("the report is acknowledged", || directory.join("receipt").exists());
    let receipt: serde_json::Value =
        std::fs::read_to_string(directory.join("receipt")).unwrap().parse().unwrap();
    assert_eq!(receipt["result"]["delivered"], false, "{receipt}");
}

#[test]
fn a_report_waits_for_the_repair_of_its_workers_record() {
    let (home, remote) = TestEnvironment::new().start_pair();
    start_reporter(&home, &remote);
    edit_database(&remote, "UPDATE assignments SET record = 'X' || record");
    request_report(&remote);
    remote.restart(&[]);
    assert!(list_failed_checks(&remote).contains(&"records".to_owned()));

    edit_database(&remote, "UPDATE assignments SET record = substr(record, 2)");
    assert_eq!(home.expect_one_mail()["body"], "RESULT");
}

#[test]
fn a_report_waits_for_the_repair_of_its_dispatchs_record_and_is_not_pruned() {
    let (home, remote) = TestEnvironment::new().start_pair();
    start_reporter(&home, &remote);
    edit_database(&home, "UPDATE dispatches SET route = 'X' || route");
    home.expect_error("runtime_error", &["wait"]);
    request_report(&remote);
    wait_until("the report is refused", || {
        list_failed_checks(&remote).contains(&"outbox".to_owned())
    });
    remote.expect_ok(&["prune", "--days", "0"]);
    let database = rusqlite::Connection::open(remote.home.join("orca.db")).unwrap();
    wait_until("only the report is left in the outbox", || {
        database.query_row("SELECT count(*) FROM outbox", [], |row| row.get(0)) == Ok(1)
    });

    edit_database(&home, "UPDATE dispatches SET route = substr(route, 2)");
    assert_eq!(home.expect_one_mail()["body"], "RESULT");
    wait_until("the outbox is empty", || {
        !list_failed_checks(&remote).contains(&"outbox".to_owned())
    });
}
