//! The key bindings of `orca top`.

use std::time::Duration;

use crossterm::event::{Event as InputEvent, KeyCode, KeyEvent, KeyModifiers};
use orca_protocol::error::Result;
use orca_protocol::methods::caller::Coordinator;
use orca_protocol::methods::client::WorkerStop;
use orca_protocol::methods::input::{ByDispatchRef, SendInput};
use orca_protocol::methods::runs::Idempotent;
use orca_protocol::methods::team::{ResolveApproval, SuspendWorker};

use super::state::{Draft, Mode, Top};
use super::{Event, Exit};
use crate::client::{self, Worker};
use crate::frontend::cli::queue::format_receipt;
use crate::frontend::cli::team::ToolClient;
use crate::tools::definitions::SwitchFocus;

pub fn handle_input(top: &mut Top, typed: InputEvent) -> Option<Exit> {
    let key = match (typed, &mut top.mode) {
        (InputEvent::Key(key), _) if !key.is_release() => key,
        (InputEvent::Paste(text), Mode::Composing(draft)) => {
            draft.text += &text.replace("\r\n", "\n").replace('\r', "\n");
            return None;
        }
        _ => return None,
    };
    top.notice.clear();
    match std::mem::replace(&mut top.mode, Mode::Navigating) {
        Mode::Composing(draft) => handle_draft_key(top, draft, key),
        Mode::ConfirmingStop(dispatch, _) if key.code == KeyCode::Char('y') => {
            spawn_action(top, move || {
                let stopped = client::call(&Idempotent {
                    request: client::new_request_id(),
                    method: WorkerStop { dispatch: (&dispatch).into() },
                })?
                .result;
                Ok(format!("{} is {}.", stopped.label, stopped.state))
            })
        }
        Mode::ConfirmingStop(..) => {}
        Mode::Navigating => {
            let exit = handle_navigation_key(top, key);
            schedule_acknowledgement(top, exit.is_none() && matches!(top.mode, Mode::Navigating));
            return exit;
        }
    }
    None
}

fn handle_navigation_key(top: &mut Top, key: KeyEvent) -> Option<Exit> {
    match key.code {
        KeyCode::Char('q') => return Some(Exit::Quit),
        KeyCode::Char('c') if has_control_modifier(key) => return Some(Exit::Quit),
        KeyCode::Char(answer @ ('Y' | 'N')) if Worker::from_environment().is_none() => {
            let answer = Some((top.dashboard.approvals.first()?.number, answer == 'Y'));
            spawn_action(top, move || {
                client::call(&ResolveApproval { answer }).map(|_| "Answered.".to_owned())
            });
        }
        KeyCode::Up | KeyCode::Char('k') => move_selection(top, -1),
        KeyCode::Down | KeyCode::Char('j') => move_selection(top, 1),
        KeyCode::Char('g') => move_selection(top, isize::MIN),
        KeyCode::Char('G') => move_selection(top, isize::MAX),
        KeyCode::Tab => {
            let other = top
                .get_lead_and_worker()
                .into_iter()
                .flatten()
                .map(|worker| &worker.view.dispatch_id)
                .find(|id| Some(*id) != top.selected.as_ref());
            top.selected = Some(other?.clone());
        }
        KeyCode::PageUp | KeyCode::PageDown | KeyCode::End => {
            let (step, feed) = (
                top.page_height.saturating_sub(2).max(1),
                top.feeds.get_mut(top.selected.as_ref()?)?,
            );
            feed.scroll = match key.code {
                KeyCode::PageUp => feed.scroll + step,
                KeyCode::PageDown => feed.scroll.saturating_sub(step),
                _ => 0,
            };
        }
        code => return handle_worker_key(top, code),
    }
    None
}

fn handle_worker_key(top: &mut Top, code: KeyCode) -> Option<Exit> {
    let (run, worker) = top.selection()?;
    let (dispatch, label) = (worker.view.dispatch_id.clone(), worker.view.label.clone());
    match code {
        KeyCode::Char(key @ ('s' | 'i')) => {
            top.mode = Mode::Composing(Draft {
                dispatch,
                label,
                text: String::new(),
                interrupt: key == 'i',
            })
        }
        KeyCode::Char('x') => top.mode = Mode::ConfirmingStop(dispatch, label),
        KeyCode::Char('f') if worker.member.is_some() => {
            let coordinator = Coordinator { run: Some(run.run.to_string()), key: String::new() };
            let focus = SwitchFocus { worker_id_or_label: dispatch.to_string() };
            spawn_action(top, move || {
                ToolClient { coordinator, trust: false }
                    .call(&focus)
                    .map(|_| format!("{label} has the focus."))
            });
        }
        KeyCode::Enter | KeyCode::Char('a') => {
            return Some(Exit::Attach(dispatch, worker.is_lead || worker.member.is_some()));
        }
        _ => {}
    }
    None
}

fn handle_draft_key(top: &mut Top, mut draft: Draft, key: KeyEvent) {
    match key.code {
        KeyCode::Esc => return,
        KeyCode::Char('c') if has_control_modifier(key) => return,
        KeyCode::Char('u') if has_control_modifier(key) => draft.text.clear(),
        KeyCode::Char(typed) if !has_control_modifier(key) => draft.text.push(typed),
        KeyCode::Backspace => _ = draft.text.pop(),
        KeyCode::Enter if !draft.text.trim().is_empty() => {
            let events = top.events.clone();
            std::thread::spawn(move || {
                let method = SendInput {
                    text: draft.text.clone(),
                    interrupt: draft.interrupt,
                    environment: client::get_environment(),
                };
                let send = Idempotent {
                    request: client::new_request_id(),
                    method: ByDispatchRef { dispatch: (&draft.dispatch).into(), method },
                };
                events.send(client::call(&send).map_or_else(
                    |error| Event::SendFailed(draft, error.message),
                    |sent| Event::Notice(format_receipt(&sent.result)),
                ))
            });
            return;
        }
        _ => {}
    }
    top.mode = Mode::Composing(draft);
}

fn move_selection(top: &mut Top, by: isize) {
    let index = top
        .workers()
        .position(|worker| Some(&worker.view.dispatch_id) == top.selected.as_ref())
        .unwrap_or(0);
    top.selected = top
        .workers()
        .take(index.saturating_add_signed(by).saturating_add(1))
        .last()
        .map(|worker| worker.view.dispatch_id.clone());
}

/// Marks a result as read once its worker has been selected for `ACKNOWLEDGE_DELAY`.
/// That closes the worker's pane, so it happens only if `is_navigating`.
fn schedule_acknowledgement(top: &mut Top, is_navigating: bool) {
    top.acknowledge_task.take().inspect(|acknowledge_task| acknowledge_task.abort());
    let Some((_, worker)) = top
        .selection()
        .filter(|(_, worker)| is_navigating && worker.unread && worker.member.is_some())
    else {
        return;
    };
    let seen = ByDispatchRef {
        dispatch: (&worker.view.dispatch_id).into(),
        method: SuspendWorker { seen: worker.turns.as_ref().map(|turns| turns.changed_at_ms) },
    };
    top.acknowledge_task = Some(tokio::spawn(async move {
        tokio::time::sleep(ACKNOWLEDGE_DELAY).await;
        let _ = client::call_async(&seen).await;
    }));
}

fn spawn_action(top: &Top, action: impl FnOnce() -> Result<String> + Send + 'static) {
    let events = top.events.clone();
    std::thread::spawn(move || {
        events.send(Event::Notice(action().unwrap_or_else(|error| error.message)))
    });
}

/// AltGr is reported as both Ctrl and Alt.
fn has_control_modifier(key: KeyEvent) -> bool {
    key.modifiers.contains(KeyModifiers::CONTROL) && !key.modifiers.contains(KeyModifiers::ALT)
}

const ACKNOWLEDGE_DELAY: Duration = Duration::from_millis(1_500);
