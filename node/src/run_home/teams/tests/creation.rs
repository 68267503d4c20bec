//! Labels, limits and stored members.

use orca_protocol::methods::role::Role;

use super::*;
use crate::store::{self, teams};
use crate::tools::definitions::{CreateWorkers, EndTeam, WorkerStatus};

#[tokio::test(start_paused = true)]
async fn a_member_and_its_dispatch_get_the_same_label_and_the_first_gets_the_focus() {
    let team = TestTeam::start().await;
    let first = team.create_member(" Dev_1 ").await;
    team.create_member("tester").await;

    let workers = team.call(ListWorkers {}).await.unwrap().workers;
    let rows: Vec<_> =
        workers.iter().map(|worker| (worker.label.as_str(), worker.focused)).collect();
    assert_eq!(rows, [("tester", false), ("dev_1", true)]);
    let launch = team.home.workers.borrow().launches[0].clone();
    assert_eq!(launch.dispatch, first);
    assert_eq!(launch.label.as_str(), "dev_1");
    assert!(matches!(launch.role, Role::Member(membership) if membership.role == "developer"));
}

#[tokio::test(start_paused = true)]
async fn a_duplicate_or_invalid_label_launches_nothing() {
    let team = TestTeam::start().await;
    team.create_member("dev").await;
    assert_eq!(team.expect_error(new_member_spec("DEV")).await, ToolErrorCode::DuplicateLabel);
    for label in ["_dev", "-dev", "_lead", "_", "", "a.b", "dév", &"a".repeat(33)] {
        assert_eq!(team.expect_error(new_member_spec(label)).await, ToolErrorCode::InvalidParams);
    }
    assert_eq!(team.home.workers.borrow().launches.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn a_released_member_with_an_invalid_label_is_addressable_and_reserves_its_dispatch_label() {
    let team = TestTeam::start().await;
    let dispatch = team.create_member("dev").await;
    let id = dispatch.clone();
    let store_released_label = move |db: &rusqlite::Connection| {
        let mut member = teams::find_member(db, &id)?.unwrap();
        member.record.label = "_dev".to_owned();
        teams::update_member(db, &member)
    };
    team.home.store.write(store_released_label).await.unwrap();

    assert_eq!(team.list_labels().await, ["_dev"]);
    assert_eq!(team.call(new_send_call(&dispatch)).await.unwrap().target_title, "_dev");
    assert_eq!(team.expect_error(new_member_spec("dev")).await, ToolErrorCode::DuplicateLabel);
    team.call(new_archive_call(&dispatch)).await.unwrap();
    team.create_member("dev").await;
}

#[tokio::test(start_paused = true)]
async fn a_batch_stops_at_the_hard_limit_and_keeps_its_successes() {
    let team = TestTeam::start().await;
    team.change_settings(TeamChoices {
        soft_limit: Some(1),
        hard_limit: Some(2),
        ..Default::default()
    })
    .await;
    let workers = ["a", "b", "c", "d"].map(new_member_spec).into();
    let output = team.call(CreateWorkers { workers }).await.unwrap();

    assert_eq!([output.success_count, output.failure_count, output.skipped_count], [2, 1, 1]);
    assert_eq!(output.stop_reason, Some(ToolErrorCode::WorkerLimitHardExceeded));
    assert_eq!(output.limit.unwrap().remaining_slots, 0);
    assert_eq!(team.list_labels().await, ["b", "a"]);
}

#[tokio::test(start_paused = true)]
async fn a_repeated_request_creates_one_member() {
    let team = TestTeam::start().await;
    let first = team.call_with_id("req_1", new_member_spec("dev")).await.unwrap();
    let second = team.call_with_id("req_1", new_member_spec("dev")).await.unwrap();
    assert_eq!(first.worker_id, second.worker_id);
    assert_eq!(team.home.workers.borrow().launches.len(), 1);
}

#[tokio::test(start_paused = true)]
async fn an_undecodable_member_is_kept_reported_and_stopped_with_its_team() {
    let team = TestTeam::start().await;
    let damaged = team.create_member("damaged").await;
    let sql = "UPDATE members SET member = 'not JSON'";
    team.home.store.write(move |db| Ok(db.execute(sql, [])?)).await.unwrap();
    team.create_member("intact").await;

    assert_eq!(team.list_labels().await, ["intact"]);
    let status_call = WorkerStatus { worker_id: damaged.to_string() };
    assert_eq!(team.expect_error(status_call).await, ToolErrorCode::WorkerNotFound);
    team.call(EndTeam {}).await.unwrap();
    team.wait_until_archived(&damaged).await;
    let undecodable = team.home.store.read(store::list_undecodable).await.unwrap();
    assert_eq!(undecodable, [format!("members {damaged}")]);
}
