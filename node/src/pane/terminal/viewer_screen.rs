//! A model of a viewer's screen, built from the updates that were sent to it.

use std::borrow::Cow;
use std::num::NonZeroU16;

use vt100::Parser;

use super::Terminal;

#[derive(Default)]
pub struct ViewerScreen(Option<(Parser, u64)>);

impl ViewerScreen {
    /// Returns the escape sequences that bring a viewer of `size` up to date.
    pub fn update(&mut self, terminal: &mut Terminal, size: (NonZeroU16, NonZeroU16)) -> String {
        let inserted_text =
            self.0.as_ref().and_then(|(_, revision)| terminal.get_inserted_text_since(*revision));
        let inserted_text = inserted_text.map(str::to_owned);
        let mut screen = Cow::Borrowed(terminal.screen());
        let update = inserted_text.filter(|_| screen.size() == size).unwrap_or_else(|| {
            if screen.size() != size {
                screen.to_mut().set_size(size.0, size.1);
            }
            match &self.0 {
                Some((parser, _)) => screen.state_diff(parser.screen()),
                None => screen.state_formatted(),
            }
        });
        let (parser, revision) = self.0.get_or_insert_with(|| (Parser::new(size.0, size.1, 0), 0));
        parser.process(update.as_bytes());
        *revision = terminal.revision;
        update
    }
}
