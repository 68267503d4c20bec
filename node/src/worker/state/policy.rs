//! Everything that depends on a worker's role. This is the only file that tests the role.

use orca_protocol::methods::role::{Origin, Role};

#[derive(Clone, Debug, PartialEq)]
pub struct Policy {
    pub mail_recipient: MailRecipient,
    pub reply_rule: ReplyRule,
    pub retention: Retention,
    /// How long the worker may have nothing to do before its pane is closed.
    pub idle_timeout_ms: Option<u32>,
    /// A launch needs a prompt, and is ready once the agent has it rather than once it is idle.
    pub requires_prompt: bool,
    /// An exit without a `worker_done` is escalated.
    pub requires_report: bool,
    /// An interrupted turn gets an automatic reply. In a team, whoever interrupts takes over.
    pub replies_to_interrupted_turns: bool,
    /// Its turn status is shown to a team: an exit in mid-turn is an error, and a stop clears it.
    pub has_team_status: bool,
    /// It can be given another Dispatch.
    pub is_reusable: bool,
    /// An input from the lead is prefixed with its sender, and says how to reply.
    pub labels_lead_inputs: bool,
    /// Inputs that cannot be delivered stay queued instead of failing. Nobody would resend them.
    pub keeps_undeliverable_inputs: bool,
    /// The Run home is notified when the transcript has the first prompt.
    pub reports_first_prompt: bool,
    /// Exit code 0 means `stopped` rather than `failed`.
    pub may_quit: bool,
    /// The caller's environment stays cached while the worker is dormant, because the inputs that
    /// resume it bring none.
    pub keeps_environment: bool,
    /// `ORCA_RUN` in its pane names its Run.
    pub coordinates_run: bool,
}

impl Policy {
    pub fn for_role(role: &Role) -> Self {
        match role {
            Role::Task => Self {
                mail_recipient: MailRecipient::Coordinator,
                reply_rule: ReplyRule::AllInputs,
                retention: Retention::UntilFinal,
                idle_timeout_ms: None,
                requires_prompt: true,
                requires_report: true,
                replies_to_interrupted_turns: true,
                has_team_status: false,
                is_reusable: true,
                labels_lead_inputs: false,
                keeps_undeliverable_inputs: false,
                reports_first_prompt: false,
                may_quit: false,
                keeps_environment: false,
                coordinates_run: false,
            },
            Role::Member(membership) => Self {
                mail_recipient: MailRecipient::Lead { session_id: membership.lead.clone() },
                reply_rule: ReplyRule::LeadInputs,
                retention: Retention::UntilArchived,
                idle_timeout_ms: Some(membership.idle_ms).filter(|timeout| *timeout > 0),
                requires_prompt: false,
                requires_report: false,
                replies_to_interrupted_turns: false,
                has_team_status: true,
                is_reusable: false,
                labels_lead_inputs: true,
                keeps_undeliverable_inputs: false,
                reports_first_prompt: false,
                may_quit: false,
                keeps_environment: false,
                coordinates_run: false,
            },
            Role::Lead => Self {
                mail_recipient: MailRecipient::Nobody,
                reply_rule: ReplyRule::Never,
                retention: Retention::Permanent,
                idle_timeout_ms: None,
                requires_prompt: false,
                requires_report: false,
                replies_to_interrupted_turns: false,
                has_team_status: true,
                is_reusable: false,
                labels_lead_inputs: false,
                keeps_undeliverable_inputs: true,
                reports_first_prompt: true,
                may_quit: true,
                keeps_environment: true,
                coordinates_run: true,
            },
        }
    }
}

/// Whom the worker may write to.
#[derive(Clone, Debug, PartialEq)]
pub enum MailRecipient {
    /// The Run's coordinator, with any mail except `send_to_lead`.
    Coordinator,
    /// Its team's lead, with any mail except `worker_done` and `ask`.
    Lead { session_id: String },
    /// Its node still writes to the Run about undelivered inputs.
    Nobody,
}

/// Which inputs get an automatic reply if their turn ends without a report.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ReplyRule {
    AllInputs,
    LeadInputs,
    Never,
}

impl ReplyRule {
    pub fn requires_reply(self, origin: &Origin) -> bool {
        self == Self::AllInputs || (self == Self::LeadInputs && *origin == Origin::Lead)
    }
}

/// How long `orca prune` keeps a Dispatch, whatever its age.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Retention {
    UntilFinal,
    UntilArchived,
    Permanent,
}
