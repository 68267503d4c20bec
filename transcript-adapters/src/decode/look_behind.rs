//! A bounded search of the records before the one being decoded.

use std::cell::RefCell;
use std::fs::File;
use std::io;

use crate::line;
use crate::window::Window;

pub(crate) struct LookBehind<'a> {
    pub(crate) file: &'a File,
    /// The pager's buffer, which usually holds the neighbouring records.
    pub(crate) window: &'a Window,
    /// Where the record being decoded starts.
    pub(crate) offset: u64,
    /// A read error, which must fail the page instead of changing its contents.
    pub(crate) read_error: RefCell<Option<io::Error>>,
}

impl LookBehind<'_> {
    /// Calls `visit` on the earlier records that contain `needle`, newest first, and returns its
    /// first `Some`.
    pub(super) fn find<T>(
        &self,
        needle: &str,
        mut visit: impl FnMut(&str) -> Option<T>,
    ) -> Option<T> {
        let finder = memchr::memmem::Finder::new(needle);
        let mut inspect =
            |line: &[u8]| finder.find(line).and_then(|_| visit(&line::text(line::trim(line))));
        self.search(&mut inspect).unwrap_or_else(|error| {
            self.read_error.replace(Some(error));
            None
        })
    }

    fn search<T>(&self, inspect: &mut impl FnMut(&[u8]) -> Option<T>) -> io::Result<Option<T>> {
        let floor = self.offset.saturating_sub(MAX_LOOK_BEHIND_BYTES);
        let mut end = self.offset;
        let near_start = self.window.buffered_range().start.max(floor).min(end);
        if let Some(near) = self.window.peek(near_start..end) {
            for newline in memchr::memrchr_iter(b'\n', near).skip(1) {
                let start = near_start + newline as u64 + 1;
                if let Some(result) = inspect(&near[newline + 1..(end - near_start) as usize]) {
                    return Ok(Some(result));
                }
                end = start;
            }
        }
        let mut far = Window::default();
        while end > floor {
            let start = far.find_line_start(self.file, floor..end - 1, end)?.unwrap_or(floor);
            if let Some(result) = inspect(far.read_range(self.file, start..end)?) {
                return Ok(Some(result));
            }
            end = start;
        }
        Ok(None)
    }
}

const MAX_LOOK_BEHIND_BYTES: u64 = 8 << 20;
