//! Requests for the user's approval.

use std::time::Duration;

use orca_protocol::methods::team::{ApprovalRequest, ResolveApproval};
use orca_protocol::status::PermissionMode;
use tokio::time::{Instant, timeout};

use super::*;
use crate::store::teams;

const FULL_ACCESS_CALL: StartTeam =
    StartTeam { worker_permission_mode: Some(PermissionMode::Bypass) };

/// Waits until `count` requests are pending, and returns them.
async fn wait_for_requests(team: &TestTeam, count: usize) -> Vec<ApprovalRequest> {
    let mut pending = team.home.home.approvals.subscribe();
    let wait = pending.wait_for(|pending| pending.len() == count);
    timeout(Duration::from_secs(10), wait)
        .await
        .expect("the request count was not reached")
        .unwrap();
    team.home.call(&ResolveApproval { answer: None }).await.unwrap()
}

async fn answer_request(team: &TestTeam, is_approved: bool) {
    let answer = Some((wait_for_requests(team, 1).await[0].number, is_approved));
    assert_eq!(team.home.call(&ResolveApproval { answer }).await.unwrap(), []);
}

async fn get_permission_mode(team: &TestTeam) -> PermissionMode {
    team.home.store.read(teams::get_settings).await.unwrap().permission_mode
}

#[tokio::test(start_paused = true)]
async fn an_approval_is_stored_and_not_requested_again() {
    let team = TestTeam::start().await;
    let (result, ()) = tokio::join!(team.call(FULL_ACCESS_CALL), answer_request(&team, true));
    assert_eq!(result.unwrap().worker_permission_mode, PermissionMode::Bypass);
    team.call(FULL_ACCESS_CALL).await.unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_denied_pi_member_is_not_launched() {
    let team = TestTeam::start().await;
    let spec = CreateWorker { agent: AgentName(Agent::Pi), ..new_member_spec("dev") };
    let (code, ()) = tokio::join!(team.expect_error(spec), answer_request(&team, false));
    assert_eq!(code, ToolErrorCode::UserCancelled);
    assert!(team.home.workers.borrow().launches.is_empty());
}

#[tokio::test(start_paused = true)]
async fn an_unanswered_request_times_out_after_the_configured_time() {
    let team = TestTeam::start().await;
    team.change_settings(TeamChoices { confirm_minutes: Some(2.0), ..Default::default() }).await;
    let start = Instant::now();
    assert_eq!(team.expect_error(FULL_ACCESS_CALL).await, ToolErrorCode::ConfirmTimeout);
    assert_eq!(start.elapsed().as_secs(), 120);
    assert_eq!(team.home.call(&ResolveApproval { answer: None }).await.unwrap(), []);
    assert_eq!(get_permission_mode(&team).await, PermissionMode::Auto);
}

#[tokio::test(start_paused = true)]
async fn a_disconnect_withdraws_the_request_and_a_late_approval_grants_nothing() {
    let team = TestTeam::start().await;
    let number = tokio::select! {
        _ = team.call(FULL_ACCESS_CALL) => panic!("start_team returned without an answer"),
        requests = wait_for_requests(&team, 1) => requests[0].number,
    };
    wait_for_requests(&team, 0).await;
    team.home.call(&ResolveApproval { answer: Some((number, true)) }).await.unwrap();
    assert_eq!(get_permission_mode(&team).await, PermissionMode::Auto);
}
