//! The method table. A number is never reused, and a receiver answers one that it does not serve
//! with `method_not_found`.

pub mod attach;
pub mod caller;
pub mod client;
pub mod code;
pub mod doctor;
pub mod input;
pub mod mail;
pub mod mesh;
pub mod pane;
pub mod role;
pub mod runs;
pub mod team;
pub mod worker;

use crate::frame::Method;
use crate::page::Page;
use input::{ByDispatchId, ByDispatchRef};
use runs::{Idempotent, IdempotentReply};

/// Who may call a method. The node's router enforces it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Access {
    /// This node, or its user over the local socket or through `--environment`. The default.
    Local,
    /// This node, its user or a full member.
    LocalOrFullNode,
    /// This node or a full member.
    FullNode,
    /// This node or any member, also a worker-only one.
    AnyNode,
    /// Any key, as the first request of a connection. The mesh's listener serves it.
    Stranger,
}

/// What happens to a request when its caller disconnects. The node's router enforces it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MethodKind {
    /// It runs to completion. The default.
    Mutation,
    /// It is dropped, at any await point.
    Query,
    /// Like a query, but its stream stays open after an empty result.
    Stream,
}

/// For checks that must cover every method.
pub trait Visitor {
    fn visit<M: Method>(&mut self, name: &str);
}

macro_rules! methods {
    ($($number:literal $request:ty => $reply:ty $(, kind: $kind:ident)? $(, access: $access:ident)?;)+) => {
        $(impl Method for $request {
            const NUMBER: u16 = $number;
            const NAME: &str = stringify!($request);
            const ACCESS: Access = [$(Access::$access,)? Access::Local][0];
            const KIND: MethodKind = [$(MethodKind::$kind,)? MethodKind::Mutation][0];
            type Reply = $reply;
        })+

        /// Visits the methods in the order of their numbers.
        pub fn visit_all(visitor: &mut impl Visitor) {
            $(visitor.visit::<$request>(<$request>::NAME);)+
        }
    };
}

methods! {
    // Node to node.
    10 mesh::Join => Vec<mesh::Statement>, access: Stranger;
    11 mesh::Handshake => Vec<mesh::Statement>, access: Stranger;
    12 mesh::Gossip => (), access: AnyNode;
    20 client::ExecuteForwarded => (), kind: Query, access: FullNode;
    21 client::ExecuteForwardedStream => (), kind: Stream, access: FullNode;

    // A worker's node to its Run home.
    30 mail::NotifyDispatchEvent => (), access: AnyNode;
    31 team::QueryLead => team::TeamReply, kind: Query, access: FullNode;

    // A Run home, or the node's user, to the worker role.
    100 worker::Launch => worker::WorkerView, access: LocalOrFullNode;
    101 worker::AwaitStart => worker::StartOutcome, kind: Query, access: LocalOrFullNode;
    102 worker::Show => Vec<Option<worker::WorkerView>>, kind: Query, access: LocalOrFullNode;
    103 worker::Stop => worker::Stopped, access: LocalOrFullNode;
    104 worker::ReadTerminal => worker::TerminalRead, kind: Query, access: LocalOrFullNode;
    105 worker::ReadOutput => Page, kind: Query, access: LocalOrFullNode;
    106 worker::Send => worker::Sent, access: LocalOrFullNode;
    107 worker::Wait => worker::Waited, kind: Query, access: LocalOrFullNode;
    108 worker::ListTerminals => Vec<worker::WorkerView>, kind: Query;
    110 ByDispatchId<input::Enqueue> => (), access: LocalOrFullNode;
    112 ByDispatchId<input::AwaitInput> => input::InputView, kind: Query, access: LocalOrFullNode;
    113 ByDispatchId<input::ListInputs> => Vec<input::InputView>,
        kind: Query, access: LocalOrFullNode;
    114 ByDispatchId<Idempotent<input::EditInputs>> => IdempotentReply<input::InputState>,
        access: LocalOrFullNode;
    115 ByDispatchId<input::WaitForWorker> => input::WaitForWorkerReply,
        kind: Query, access: LocalOrFullNode;
    116 ByDispatchId<input::Release> => input::Released, access: LocalOrFullNode;
    117 ByDispatchId<input::Abandon> => (), access: LocalOrFullNode;
    118 ByDispatchId<attach::Attach> => (), kind: Stream, access: LocalOrFullNode;
    120 attach::AttachTerminal => (), kind: Stream;
    121 Idempotent<mail::SubmitMail> => IdempotentReply<(bool, mail::SubmitMailReply)>;
    122 mail::AwaitAnswer => Option<String>, kind: Query;
    130 code::Push => (), kind: Stream, access: LocalOrFullNode;
    131 ByDispatchId<code::Fetch> => (), kind: Stream, access: LocalOrFullNode;
    132 ByDispatchId<code::Pulled> => (), access: LocalOrFullNode;
    133 ByDispatchId<code::Diff> => code::DiffPage, kind: Query, access: LocalOrFullNode;
    134 code::Repositories => Vec<code::Registered>, access: LocalOrFullNode;
    140 team::Identify => team::Identity, kind: Query;
    141 ByDispatchId<team::ResumeWorker> => worker::WorkerView, access: LocalOrFullNode;
    142 ByDispatchId<team::SuspendWorker> => bool, access: LocalOrFullNode;
    143 ByDispatchId<team::ArchiveWorker> => (), access: LocalOrFullNode;
    144 ByDispatchId<team::CancelPendingReports> => (), access: LocalOrFullNode;
    145 team::AwaitChange => u64, kind: Query, access: LocalOrFullNode;
    150 ByDispatchId<doctor::CheckWorkerHealth> => Vec<doctor::Check>,
        kind: Query, access: LocalOrFullNode;

    // A front end to its node.
    200 client::NodeStatus => client::NodeInfo, kind: Query;
    201 client::Shutdown => client::ShuttingDown;
    202 client::Forward => (), kind: Query;
    203 client::ForwardStream => (), kind: Stream;
    210 client::MeshInvite => client::Invitation;
    211 client::MeshJoin => client::Joined;
    212 client::MeshList => client::Members, kind: Query;
    213 client::MeshRemove => client::Removed;
    220 Idempotent<client::WorkerStart> => IdempotentReply<client::StartReceipt>;
    221 client::WorkerShow => client::DispatchView, kind: Query;
    222 client::WorkerList => client::DispatchList, kind: Query;
    223 Idempotent<client::WorkerStop> => IdempotentReply<client::StopReceipt>;
    224 client::WorkerRead => Page, kind: Query;
    225 Idempotent<ByDispatchRef<input::Release>> => IdempotentReply<input::Released>;
    226 Idempotent<ByDispatchRef<input::Abandon>> => IdempotentReply<client::StopReceipt>;
    227 input::WorkerWait => input::WaitEnded, kind: Query;
    230 client::TerminalSend => worker::Sent;
    231 client::TerminalWait => worker::Waited, kind: Query;
    232 ByDispatchRef<attach::Attach> => (), kind: Stream;
    240 Idempotent<ByDispatchRef<input::SendInput>> => IdempotentReply<input::InputReceipt>;
    241 ByDispatchRef<input::ListInputs> => Vec<input::InputView>, kind: Query;
    242 ByDispatchRef<Idempotent<input::EditInputs>> => IdempotentReply<input::InputState>;
    250 Idempotent<runs::RunBind> => IdempotentReply<runs::RunView>;
    251 runs::RunShow => Option<runs::RunView>, kind: Query;
    252 runs::RunList => runs::Runs, kind: Query;
    253 Idempotent<runs::TaskCreate> => IdempotentReply<runs::TaskReceipt>;
    254 Idempotent<runs::TaskUpdate> => IdempotentReply<runs::TaskReceipt>;
    255 runs::TaskList => runs::Tasks, kind: Query;
    256 runs::RequestShow => Option<runs::RequestView>, kind: Query;
    260 Idempotent<mail::MailSend> => IdempotentReply<mail::MailSent>;
    261 mail::MailCheck => mail::Delivery, kind: Query;
    262 mail::MailAcknowledge => ();
    263 mail::MailList => mail::Delivery, kind: Query;
    264 Idempotent<mail::MailReply> => IdempotentReply<mail::Replied>;
    270 ByDispatchRef<code::Diff> => code::DiffPage, kind: Query;
    271 code::Pull => code::PullReceipt;
    272 code::Progress => u64, kind: Query;
    273 code::OnNode<code::Repositories> => Vec<code::Registered>;
    280 team::TeamCall => team::TeamReply;
    281 team::OpenLead => client::DispatchView;
    282 team::ChangeTeamSettings => team::TeamSettings;
    283 team::ResolveApproval => Vec<team::ApprovalRequest>;
    284 team::WatchDashboard => (), kind: Stream;
    285 ByDispatchRef<team::ResumeWorker> => worker::WorkerView;
    286 ByDispatchRef<team::SuspendWorker> => bool;
    290 client::Prune => client::Pruned;
    291 doctor::CheckNodeHealth => Vec<doctor::Check>, kind: Query;
    292 ByDispatchRef<doctor::CheckWorkerHealth> => Vec<doctor::Check>, kind: Query;

    // A node or an agent's hook to a pane host.
    300 pane::Open => ();
    301 pane::Events => Vec<pane::Event>, kind: Query;
    302 pane::Lines => pane::LinesReply, kind: Query;
    303 pane::Write => ();
    304 pane::Hook => ();
    305 pane::Snapshot => pane::Output, kind: Query;
    306 pane::KeepScreen => ();
    307 pane::WriteIfUnchanged => bool;
    308 attach::Attach => (), kind: Stream;
}
