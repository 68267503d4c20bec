//! Attached viewers. Each receives a diff against its last screen whenever its stream is writable,
//! so a slow viewer skips frames and blocks nothing.

use std::num::NonZeroU16;
use std::sync::Arc;

use orca_protocol::error::{Error, ErrorCode, Result};
use orca_protocol::frame::Frame;
use orca_protocol::limits::FRAME_BYTES;
use orca_protocol::methods::attach::{Action, Attach, ScreenUpdate, Size};
use portable_pty::PtySize;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::watch;

use super::{Host, keyboard};
use crate::pane::MAX_ROWS;
use crate::pane::terminal::{Terminal, ViewerScreen};
use crate::rpc::{self, Duplex};
use crate::util::runtime::lock;

/// Each viewer's id, and its size unless it is read-only. The pane has the last size in the list.
#[derive(Default)]
pub struct Viewers {
    attached: Vec<(u64, Option<Size>)>,
}

pub(super) fn attach(host: &Arc<Host>, Attach { size, read_only }: Attach) -> Result<Duplex> {
    if lock(&host.viewers).attached.len() >= MAX_VIEWERS {
        let message = format!("The terminal already has {MAX_VIEWERS} viewers.");
        return Err(
            Error::new(ErrorCode::WorkerBusy, message).with_next_step("Detach one of them.")
        );
    }
    let viewer = Viewer {
        host: host.clone(),
        id: crate::util::random::generate_u64(),
        read_only,
        size: watch::Sender::new(size),
    };
    viewer.apply_size();
    Ok(rpc::spawn_duplex(move |stream| async move {
        let (input, output) = tokio::io::split(stream);
        tokio::select! {
            _ = viewer.receive_actions(input) => {}
            _ = viewer.send_screen_updates(output) => {}
        }
    }))
}

fn update_viewers(host: &Host, change: impl FnOnce(&mut Vec<(u64, Option<Size>)>)) {
    let attached = &mut lock(&host.viewers).attached;
    change(attached);
    let size = attached.iter().rev().find_map(|(_, size)| *size);
    let (rows, columns) = size.map_or((Terminal::ROWS, Terminal::COLUMNS), clamp_size);
    if host.lock_terminal().resize(rows, columns) {
        let size = PtySize { rows: rows.get(), cols: columns.get(), ..PtySize::default() };
        let _ = lock(&host.pty).resize(size);
        host.output.send_replace(());
    }
}

struct Viewer {
    host: Arc<Host>,
    id: u64,
    read_only: bool,
    size: watch::Sender<Size>,
}

impl Viewer {
    /// Gives the pane this viewer's size. Called when the viewer attaches, types or resizes.
    fn apply_size(&self) {
        let size = (!self.read_only).then(|| *self.size.borrow());
        update_viewers(&self.host, |attached| {
            attached.retain(|(id, _)| *id != self.id);
            attached.push((self.id, size));
        });
    }

    async fn receive_actions(&self, input: impl AsyncRead + Unpin) -> Option<()> {
        let mut input = tokio::io::BufReader::new(input);
        loop {
            match rpc::read_frame(&mut input, FRAME_BYTES).await.ok()?.ok()?.body().ok()? {
                Action::Keys(_) if self.read_only => continue,
                Action::Keys(keys) => keyboard::write_viewer_keys(&self.host, keys).await,
                Action::Resize(size) => _ = self.size.send_replace(size),
            }
            self.apply_size();
        }
    }

    async fn send_screen_updates(&self, mut stream: impl AsyncWrite + Unpin) -> Option<()> {
        let (mut output, mut size) = (self.host.output.subscribe(), self.size.subscribe());
        let mut exit = self.host.exit.subscribe();
        let mut screen = ViewerScreen::default();
        loop {
            output.mark_unchanged();
            let code = *exit.borrow_and_update();
            if size.has_changed().is_ok_and(|changed| changed) {
                screen = ViewerScreen::default();
            }
            let update = screen
                .update(&mut self.host.lock_terminal(), clamp_size(*size.borrow_and_update()));
            if !update.is_empty() {
                stream
                    .write_all(Frame::item(&ScreenUpdate::Screen(update)).as_bytes())
                    .await
                    .ok()?;
            }
            if let Some(code) = code {
                return stream
                    .write_all(Frame::item(&ScreenUpdate::Exited(code)).as_bytes())
                    .await
                    .ok();
            }
            tokio::select! {
                biased;
                // A terminal may reflow its contents on a resize, so redraw the whole screen.
                _ = size.changed() => screen = ViewerScreen::default(),
                _ = output.changed() => {}
                _ = exit.changed() => {}
            }
        }
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        update_viewers(&self.host, |attached| attached.retain(|(id, _)| *id != self.id));
    }
}

/// Clamps a viewer's size. A terminal reports 0 if its size is unknown, which selects the default.
fn clamp_size(Size { rows, columns }: Size) -> (NonZeroU16, NonZeroU16) {
    let clamp = |requested: u16, default, min, max| {
        NonZeroU16::new(requested.clamp(min, max)).filter(|_| requested > 0).unwrap_or(default)
    };
    (clamp(rows, Terminal::ROWS, 2, MAX_ROWS), clamp(columns, Terminal::COLUMNS, 20, 500))
}

const MAX_VIEWERS: usize = 32;
