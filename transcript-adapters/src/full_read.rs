//! Reads a whole transcript, with no page limits. Records decode independently, so threads take
//! chunks of the file round-robin and emit their messages in order.

use std::ops::{ControlFlow, Range};
use std::sync::{Condvar, Mutex, PoisonError};
use std::thread;

use orca_protocol::message::Message;

use crate::pager::Reader;
use crate::render::Renderer;
use crate::source::{ReadError, Source};
use crate::walk::{Step, Walk};
use crate::warnings::Warnings;

pub(crate) fn visit_all(
    reader: &mut Reader<'_>,
    clip: bool,
    visit: impl FnMut(Message) -> ControlFlow<()> + Send,
) -> Result<Warnings, ReadError> {
    let mut warnings = Warnings::default();
    let mut chunks = Vec::new();
    for index in (0..=reader.find_first_position(&mut warnings)?.part).rev() {
        let part = reader.source.part(index)?;
        let starts = (part.start..part.end).step_by(CHUNK_BYTES as usize);
        chunks.extend(starts.map(|start| (index, start..part.end.min(start + CHUNK_BYTES))));
    }
    let threads =
        thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS).min(chunks.len());
    let sources = vec![reader.source.clone(); threads];
    let sink = OrderedSink {
        state: Mutex::new(SinkState {
            visit,
            next_index: 0,
            message_count: 0,
            warnings,
            has_known_record: false,
            result: None,
        }),
        advanced: Condvar::new(),
    };
    thread::scope(|scope| {
        for (first, mut source) in sources.into_iter().enumerate() {
            let (sink, renderer, assigned) =
                (&sink, reader.renderer, chunks.iter().enumerate().skip(first).step_by(threads));
            scope.spawn(move || {
                let _panic_guard = PanicGuard(sink);
                let mut read = assigned.map(|(index, (part, range))| {
                    (index, decode_chunk(&mut source, *part, range.clone(), renderer, clip))
                });
                let _ = read.try_for_each(|(index, chunk)| sink.emit_chunk(index, chunk));
            });
        }
    });
    let SinkState { warnings, has_known_record, result: end, .. } =
        sink.state.into_inner().unwrap_or_else(PoisonError::into_inner);
    end.transpose()?;
    if !has_known_record && warnings.malformed + warnings.unknown > 0 {
        Err(ReadError::Unrecognised)
    } else {
        Ok(warnings)
    }
}

/// The messages of the records that start in one chunk.
struct Chunk {
    messages: Vec<Message>,
    warnings: Warnings,
    has_known_record: bool,
}

fn decode_chunk(
    source: &mut Source<'_>,
    part: u16,
    range: Range<u64>,
    renderer: Renderer<'_>,
    clip: bool,
) -> Result<Chunk, ReadError> {
    let (mut walk, mut messages, mut warnings) =
        (Walk::for_range(source, part, range)?, Vec::new(), Warnings::default());
    let render = if clip { Renderer::render_clipped } else { Renderer::render_unclipped };
    while let Step::Record(record) = walk.forward(&mut warnings)? {
        let (entries, _) = walk.decode(record, &mut warnings)?;
        messages.extend(
            entries.into_iter().map(|entry| render(&renderer, entry, String::new(), &mut warnings)),
        );
    }
    Ok(Chunk { messages, warnings, has_known_record: walk.saw_known_record })
}

struct OrderedSink<V> {
    state: Mutex<SinkState<V>>,
    advanced: Condvar,
}

struct SinkState<V> {
    visit: V,
    /// The index of the next chunk to emit.
    next_index: usize,
    message_count: u64,
    warnings: Warnings,
    has_known_record: bool,
    /// Set when the reading ends early.
    result: Option<Result<(), ReadError>>,
}

impl<V: FnMut(Message) -> ControlFlow<()>> OrderedSink<V> {
    fn emit_chunk(&self, index: usize, chunk: Result<Chunk, ReadError>) -> ControlFlow<()> {
        let state = self.state.lock().and_then(|state| {
            self.advanced
                .wait_while(state, |state| state.next_index != index && state.result.is_none())
        });
        let Some(mut state) = state.ok().filter(|state| state.result.is_none()) else {
            return ControlFlow::Break(());
        };
        match chunk {
            Ok(Chunk { messages, warnings, has_known_record }) => {
                state.warnings += warnings;
                state.has_known_record |= has_known_record;
                let flow = messages.into_iter().try_for_each(|message| {
                    state.message_count += 1;
                    let id = format!("m_{}", state.message_count);
                    (state.visit)(Message { id, ..message })
                });
                state.result = flow.is_break().then_some(Ok(()));
            }
            Err(error) => state.result = Some(Err(error)),
        }
        state.next_index += 1;
        self.advanced.notify_all();
        if state.result.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    }
}

/// Wakes the other threads if this one panics. Otherwise they would wait forever for its chunk.
struct PanicGuard<'r, V>(&'r OrderedSink<V>);

impl<V> Drop for PanicGuard<'_, V> {
    fn drop(&mut self) {
        if thread::panicking() {
            self.0.state.lock().unwrap_or_else(PoisonError::into_inner).result = Some(Ok(()));
            self.0.advanced.notify_all();
        }
    }
}

const CHUNK_BYTES: u64 = 1 << 20;
/// Emitting is serial and takes about a quarter of the time, so more threads would only wait.
const MAX_THREADS: usize = 4;
