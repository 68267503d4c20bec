//! A user's terminal, with a program running in it.

use std::io::{Read, Write};
use std::process::Command;
use std::sync::{Arc, Mutex};
use std::thread;

use portable_pty::{Child, CommandBuilder, MasterPty, PtySize};

use crate::wait_for_value;

pub struct Viewer {
    pub child: Box<dyn Child + Send + Sync>,
    pub pty: Box<dyn MasterPty + Send>,
    keyboard: Box<dyn Write + Send>,
    terminal: Arc<Mutex<vt100::Parser>>,
}

impl Viewer {
    pub fn open(command: &Command, rows: u16, columns: u16) -> Self {
        let viewer = Self::open_without_reading(command, rows, columns);
        viewer.start_reading();
        viewer
    }

    /// Nothing reads the program's output until [`Self::start_reading`].
    pub fn open_without_reading(command: &Command, rows: u16, columns: u16) -> Self {
        let pty = portable_pty::native_pty_system().openpty(size(rows, columns)).unwrap();
        let mut builder = CommandBuilder::new(command.get_program());
        builder.args(command.get_args());
        builder.env_clear();
        builder.env("TERM", "xterm-256color");
        command
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?)))
            .for_each(|(name, value)| builder.env(name, value));
        command.get_current_dir().into_iter().for_each(|directory| builder.cwd(directory));
        let terminal = vt100::Parser::new(rows.try_into().unwrap(), columns.try_into().unwrap(), 0);
        Self {
            child: pty.slave.spawn_command(builder).unwrap(),
            keyboard: pty.master.take_writer().unwrap(),
            pty: pty.master,
            terminal: Arc::new(Mutex::new(terminal)),
        }
    }

    pub fn start_reading(&self) {
        let (mut output, terminal) = (self.pty.try_clone_reader().unwrap(), self.terminal.clone());
        thread::spawn(move || {
            let mut buffer = vec![0; 64 << 10];
            while let Ok(count @ 1..) = output.read(&mut buffer) {
                terminal.lock().unwrap().process(&buffer[..count]);
            }
        });
    }

    pub fn send_keys(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    pub fn resize(&self, rows: u16, columns: u16) {
        self.terminal
            .lock()
            .unwrap()
            .set_size(rows.try_into().unwrap(), columns.try_into().unwrap());
        self.pty.resize(size(rows, columns)).unwrap();
    }

    pub fn screen(&self) -> vt100::Screen {
        self.terminal.lock().unwrap().screen().clone()
    }

    #[track_caller]
    pub fn wait_for_text(&self, substring: &str) -> vt100::Screen {
        wait_for_value(&format!("the viewer shows {substring:?}"), || {
            Some(self.screen()).filter(|it| it.contents().contains(substring))
        })
    }

    #[track_caller]
    pub fn wait_for_exit(&mut self) -> u32 {
        wait_for_value("the viewer's program ends", || self.child.try_wait().unwrap()).exit_code()
    }
}

impl Drop for Viewer {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("the viewer showed:\n{}", self.screen().contents());
        }
        if self.child.try_wait().is_ok_and(|status| status.is_none()) {
            let _ = self.child.kill();
            let _ = self.child.wait();
        }
    }
}

fn size(rows: u16, cols: u16) -> PtySize {
    PtySize { rows, cols, ..PtySize::default() }
}
