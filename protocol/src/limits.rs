//! Every stated limit on what crosses the wire.

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// One frame. Fits a whole terminal history, or a spec together with an environment.
pub const FRAME_BYTES: usize = 4 * MIB;
/// A Task's spec, an input or a mail body.
pub const TEXT_BYTES: usize = MIB;
/// A mail subject, a Task's title or a Run's objective.
pub const SUBJECT_BYTES: usize = 4 * KIB;
/// The text in a page of mail, Tasks or inputs. A page always holds at least one item.
pub const LISTING_BYTES: usize = MIB;
/// A page as the CLI prints it under `--json`.
pub const PAGE_BYTES: usize = 512 * KIB;

pub const DEFAULT_MESSAGES: u32 = 40;
pub const MAX_MESSAGES: u32 = 50;
/// A block of user or assistant text.
pub const PROSE_CHARS: usize = 8_000;
/// Any other block.
pub const BLOCK_CHARS: usize = 1_200;
/// One transcript record. A larger one is skipped.
pub const RECORD_BYTES: usize = 32 * MIB;
/// The bytes of a transcript that one read scans.
pub const SCAN_BYTES: usize = 64 * MIB;

pub const DEFAULT_LINES: u32 = 120;
pub const MAX_LINES: u32 = 2_000;
pub const HISTORY_LINES: usize = 10_000;
pub const HISTORY_BYTES: usize = 2 * MIB;

pub const CURSOR_CHARS: usize = 2_048;
/// A label or a node's name.
pub const NAME_CHARS: usize = 64;
/// One long-polling request: 24 hours.
pub const WAIT_MS: u32 = 86_400_000;
