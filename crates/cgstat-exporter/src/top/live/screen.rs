//! Takes the terminal, and gives it back as it was.

use std::io::{self, BufWriter, IsTerminal, Stdout};

use nix::unistd::{getpgrp, tcgetpgrp};
use ratatui::Terminal;
use ratatui::backend::CrosstermBackend;
use ratatui::crossterm::execute;
use ratatui::crossterm::terminal::{
    Clear, ClearType, EnterAlternateScreen, LeaveAlternateScreen, disable_raw_mode, enable_raw_mode,
};

use super::draw::draw;
use super::view::View;
use crate::logging;

/// Dropping it restores the terminal, also while a panic unwinds.
pub struct Screen {
    terminal: Option<Terminal<CrosstermBackend<BufWriter<Stdout>>>>,
    has_color: bool,
    /// The lines come out once the terminal is restored.
    _log: Option<logging::Hold>,
}

impl Screen {
    pub fn enter() -> io::Result<Self> {
        let terminal = Terminal::new(CrosstermBackend::new(BufWriter::new(io::stdout())))?;
        let _log = io::stderr().is_terminal().then(logging::Hold::start);
        enable_raw_mode()?;
        let screen = Self {
            terminal: Some(terminal),
            has_color: std::env::var_os("NO_COLOR").is_none_or(|it| it.is_empty()),
            _log,
        };
        execute!(io::stdout(), EnterAlternateScreen, Clear(ClearType::All))?;
        Ok(screen)
    }

    pub fn draw(&mut self, view: &mut View) -> io::Result<()> {
        if let Some(terminal) = &mut self.terminal {
            terminal.draw(|frame| draw(frame, view, self.has_color))?;
        }
        Ok(())
    }
}

impl Drop for Screen {
    fn drop(&mut self) {
        // If the terminal has hung up, ratatui's own `drop` would print that, and so panic.
        if let Some(mut terminal) = self.terminal.take()
            && terminal.show_cursor().is_err()
        {
            std::mem::forget(terminal);
        }
        let _ = execute!(io::stdout(), LeaveAlternateScreen);
        let _ = disable_raw_mode();
    }
}

/// False for a job in the background, which must leave the terminal to the shell.
pub fn is_ours() -> bool {
    tcgetpgrp(io::stdout()).map_or(true, |group| group == getpgrp())
}
