//! Archiving members and ending teams.

use orca_protocol::ids::MessageId;
use orca_protocol::mail::{MailContent, MailType, TO_LEAD};
use orca_protocol::methods::mail::DispatchEventKind;
use orca_protocol::status::WorkerState;
use rusqlite::Connection;

use super::super::directory::START_RETRY_WINDOW_MS;
use super::*;
use crate::run_home::dispatches::get_dispatch_by_id;
use crate::run_home::testing::BOX;
use crate::store::{dispatches, outbox};
use crate::tools::definitions::{CheckInbox, EndTeam};

async fn send_report(team: &TestTeam, member: &DispatchId, text: &str) {
    let content = MailContent::new(MailType::Status, "", text).with(TO_LEAD, true);
    let mail = Some((MessageId::new(random::generate_bytes()), content));
    team.home.notify(member, DispatchEventKind::Mail, mail).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn archiving_stops_the_worker_and_frees_its_label() {
    let team = TestTeam::start().await;
    let archived = team.create_member("dev").await;
    team.call(new_archive_call(&archived)).await.unwrap();
    assert!(team.home.workers.borrow().archived.contains(&archived));
    assert_eq!(team.expect_error(new_send_call(&archived)).await, ToolErrorCode::Archived);
    assert_ne!(team.create_member("dev").await, archived);
}

#[tokio::test(start_paused = true)]
async fn a_label_is_free_while_its_archive_request_is_still_queued() {
    let team = TestTeam::start().await;
    let archived = team.create_member("dev").await;
    team.home.nodes.set_connected(BOX, false);
    team.call(new_send_call(&archived)).await.unwrap();
    let output = team.call(new_archive_call(&archived)).await.unwrap();
    assert!(output.instruction.contains("has not answered yet"), "{output:?}");
    let local_spec = CreateWorker { node: None, ..new_member_spec("dev") };
    let replacement = team.call(local_spec).await.unwrap().worker_session_id;
    team.call(new_send_call(&replacement)).await.unwrap();

    team.home.nodes.set_connected(BOX, true);
    team.wait_until_archived(&archived).await;
    assert_eq!(team.list_labels().await, ["dev"]);
    let workers = team.home.workers.borrow();
    assert_eq!(workers.archived, [archived]);
    let recipients: Vec<_> = workers.inputs.iter().map(|input| &input.dispatch).collect();
    assert_eq!(recipients, [&replacement]);
}

#[tokio::test(start_paused = true)]
async fn ending_a_team_stops_every_member_and_discards_its_reports() {
    let team = TestTeam::start().await;
    let members = [team.create_member("a").await, team.create_member("b").await];
    send_report(&team, &members[0], "before the end").await;
    assert_eq!(team.home.list_mail().await.len(), 1);

    assert_eq!(team.call_with_id("req_1", EndTeam {}).await.unwrap().warning, None);
    assert!(members.iter().all(|member| team.home.workers.borrow().archived.contains(member)));
    send_report(&team, &members[1], "after the end").await;
    assert_eq!(team.home.list_mail().await, []);
    team.call_with_id("req_1", EndTeam {}).await.unwrap();
    assert_eq!(team.expect_error(EndTeam {}).await, ToolErrorCode::NotEnabled);
}

#[tokio::test(start_paused = true)]
async fn a_team_ends_while_a_node_is_offline_and_its_members_stop_on_reconnection() {
    let team = TestTeam::start().await;
    let member = team.create_member("dev").await;
    team.home.nodes.set_connected(BOX, false);
    assert!(team.call(EndTeam {}).await.unwrap().warning.is_some());
    team.home.nodes.set_connected(BOX, true);
    team.wait_until_archived(&member).await;
}

#[tokio::test(start_paused = true)]
async fn a_call_takes_effect_although_its_caller_disconnects() {
    let team = TestTeam::start().await;
    let first = team.create_member("first").await;
    let second = team.create_member("second").await;

    team.call_and_disconnect(new_send_call(&first)).await;
    team.home.wait_for_workers(|workers| workers.inputs.len() == 1).await;
    team.call_and_disconnect(new_archive_call(&first)).await;
    team.wait_until_archived(&first).await;
    team.call_and_disconnect(EndTeam {}).await;
    team.wait_until_archived(&second).await;
}

#[tokio::test(start_paused = true)]
async fn a_disconnect_ends_the_wait_for_reports() {
    let team = TestTeam::start().await;
    let member = team.create_member("dev").await;
    let wait = team.call(CheckInbox { wait_ms: Some(55_000) });
    assert!(tokio::time::timeout(std::time::Duration::from_secs(1), wait).await.is_err());

    // A wait that still ran would take this report, or have the next call refused.
    send_report(&team, &member, "done").await;
    let inbox = team.call(CheckInbox { wait_ms: Some(1_000) }).await.unwrap();
    assert_eq!(inbox.reports[0].message, "done");
}

#[tokio::test(start_paused = true)]
async fn listing_archives_a_failed_launch_and_sends_the_request_without_other_traffic() {
    let team = TestTeam::start().await;
    let member = team.create_member("dev").await;
    team.home.workers.send_modify(|workers| workers.views.clear());
    let id = member.clone();
    let fail_launch = move |db: &Connection| {
        let mut record = get_dispatch_by_id(db, &id)?;
        record.worker = None;
        record.state = WorkerState::Failed;
        record.created_at -= 2 * START_RETRY_WINDOW_MS;
        dispatches::update(db, &record)
    };
    team.home.store.write(fail_launch).await.unwrap();

    assert!(team.list_labels().await.is_empty());
    team.wait_until_archived(&member).await;
    // The node does not know the worker, which is not a refusal for `orca doctor` to report.
    assert_eq!(team.call(EndTeam {}).await.unwrap().warning, None);
    assert_eq!(team.home.store.read(outbox::list_refused).await.unwrap(), []);
}
