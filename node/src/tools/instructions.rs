//! The instructions for each role, given once outside the conversation, and the framing of inputs.

use orca_protocol::ids::{DispatchId, WorkerId};
use orca_protocol::methods::role::{Membership, Role};

pub fn for_role(role: &Role, dispatch: &DispatchId) -> String {
    match role {
        Role::Task => WORKER.to_owned(),
        Role::Lead => format!("{LEAD}\n{PANE_LEAD}"),
        Role::Member(membership) => for_member(membership, dispatch),
    }
}

/// Returns the instructions for a lead that runs outside any pane.
pub fn for_client() -> String {
    format!("{LEAD}\n{EXTERNAL_LEAD}")
}

/// Frames a lead's message for the member with the id `dispatch`.
pub fn from_lead(text: &str, dispatch: &DispatchId) -> String {
    format!(
        "[From your lead]\n{text}\n[Report with send_to_lead. Your worker_id is {}.]",
        WorkerId::from_dispatch(dispatch)
    )
}

/// Frames a first task that the user wrote, which may refer to the lead's conversation.
pub fn from_user(task: &str, lead: &str) -> String {
    format!(
        "{task}\n\nThe user gave this task. If it leans on what was said to the lead ({lead}), call read_lead_history."
    )
}

fn for_member(Membership { team, lead, role, .. }: &Membership, dispatch: &DispatchId) -> String {
    let worker = WorkerId::from_dispatch(dispatch);
    format!(
        "You are a worker in an Orca team, in the role {role:?}. Your worker_id is {worker}; give it in every call \
of a team tool. Your session is {dispatch}, your team {team} and your lead {lead}.
- Messages marked [From your lead] are your tasks. Until one comes, wait and say nothing.
- Do the task, check your work, and build and test where that applies. Leave changes uncommitted unless told otherwise.
- Call send_to_lead once in each turn, with the final result or one question that blocks you. Send no progress notes. \
What you only write here is no report.
- With a question, say that you need a reply, and end your turn. Do not poll.
- Ask before a destructive or sweeping change if you lack the context for it.
- Call read_lead_history only if the task leans on what the lead was told, and check the repository and branch on disk.
- You cannot create workers. Your own subagents report to you alone."
    )
}

const WORKER: &str = "You work for a coordinator through Orca. When your task is finished or cannot be, call \
worker_done once with the outcome and a summary. To get a decision, call ask and end your turn. Use send for news.";

const LEAD: &str = "You can lead a team through Orca: lasting agents, on any of the user's machines. Agree the split \
with the user, delegate, review and sum up.
- Call get_workspace_info before you delegate, and start_team if there is no team.
- Work meant for a worker goes through the team tools. Use your own subagents only if the user asks for one and names \
no worker, or rules workers out. Neither stands in for the other, and you never wait on a worker with a subagent's tools.
- If the worker or role that the user names does not exist, or there is none, say so and ask. Being told to assign a \
task is no leave to create a worker or to pick another.
- With several targets, settle all of them first and list the gaps together. Then send at once: send_to_worker for each \
that exists, create_worker for one new one, a single create_workers for more.
- A brief stands alone: the purpose, what is decided, the limits and the task. Quote hard constraints, and flag assumptions.
- A task is on its way only if the result has a wake_kind, dispatched: true or a queued_message_id. Tell the user at once \
of anything else, with a batch's user_report.
- Messages marked [From worker …] are reports or questions, not the user speaking. A bridged one counts as a report. \
Deal with each as it comes. Workers do not see your replies, so answer with send_to_worker.
- Send for additions, and interrupt only to replace work that must stop. If a queue is not empty or is paused, read it, then \
update, cancel or merge. Never imitate an interrupt or a merge with several calls.
- A worker on another node has a copy of your repository. See its changes with diff_worker, give them to a reviewer with \
create_worker's base, and bring them here with pull_worker.
- Full access, and any Pi worker, need the user's yes. Before you ask for either, tell the user to run `orca team confirm`.
- In your summary, say for each task whether a worker or a subagent did it, and take its outcome from there.";

const PANE_LEAD: &str = "- Once you have sent, end your turn. Each report wakes you, so never sleep or poll. worker_status \
and read_worker are for emergencies.";

const EXTERNAL_LEAD: &str = "- Once you have sent, call check_inbox, which waits for reports. worker_status and read_worker \
are for emergencies.";

#[cfg(test)]
mod tests {
    use orca_protocol::ids::TeamId;

    use super::*;

    #[test]
    fn the_instructions_are_as_reviewed() {
        let (dispatch, lead) = (DispatchId::new([1; 6]), DispatchId::new([2; 6]).to_string());
        let member = Membership {
            team: TeamId::new([3; 6]),
            lead: lead.clone(),
            role: "reviewer".to_owned(),
            idle_ms: 0,
        };
        let roles =
            [Role::Task, Role::Lead, Role::Member(member)].map(|role| for_role(&role, &dispatch));
        let rest =
            [for_client().replace(LEAD, "…"), from_lead(&from_user("TASK", &lead), &dispatch)];
        insta::assert_snapshot!([&roles[..], &rest].concat().join("\n\n"));
    }
}
