//! Attaching to a pane. After the reply the stream stays open: the viewer sends frames of
//! [`Action`]s, and the pane's host frames of [`ScreenUpdate`]s.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Attach {
    pub size: Size,
    /// If true, the viewer's keys and size are ignored.
    pub read_only: bool,
}

/// Attaches by terminal handle, whichever Run started the worker. For the node's own user only.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AttachTerminal {
    pub handle: String,
    pub attach: Attach,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Size {
    pub rows: u16,
    pub columns: u16,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Action {
    Keys(Vec<u8>),
    Resize(Size),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum ScreenUpdate {
    /// Escape sequences that turn the last screen sent into the current one.
    Screen(String),
    Exited(i32),
}
