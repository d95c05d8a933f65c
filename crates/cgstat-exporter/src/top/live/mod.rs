//! The live table. Readings, keys and signals each have a thread, so none waits for another.

mod draw;
mod report;
mod screen;
mod table;
#[cfg(test)]
mod tests;
mod view;

use std::io::{self, IsTerminal};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{self, SyncSender};
use std::thread;
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use ratatui::crossterm::event::{self, Event, KeyEvent};
use rustix::process::{Resource, getrlimit};
use signal_hook::consts::{SIGALRM, SIGCONT, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use signal_hook::iterator::Signals;

use super::Observer;
use crate::Error;
use crate::engine::Config;
use crate::overview::{Depth, MIN_SPAN, Overview};
use screen::Screen;
use view::{Request, View};

/// The pause between two readings.
const PERIOD: Duration = Duration::from_secs(2);
/// After a slow reading the pause is this many times as long as it took.
const REST_FACTOR: u32 = 4;
/// For what is open besides held files.
const RESERVED_DESCRIPTORS: u64 = 64;

enum Message {
    Reading(Result<Box<Overview>, Error>),
    Key(KeyEvent),
    Resized,
    Continued,
    End(Result<(), Error>),
}

/// Whether standard output can show a table that changes.
pub fn has_screen() -> bool {
    io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|it| it != "dumb")
}

/// Runs until the user or a signal ends it. `on_listening` is called once signals are handled.
pub fn live(config: Config, on_listening: impl FnOnce()) -> Result<(), Error> {
    let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    let spare = limit.saturating_sub(RESERVED_DESCRIPTORS);
    let spare = spare.try_into().unwrap_or(usize::MAX);
    run(Observer::new(config, spare)?, on_listening)
}

fn run(observer: Observer, on_listening: impl FnOnce()) -> Result<(), Error> {
    // With no buffer, readings cannot pile up behind a terminal that takes no output.
    let (sender, messages) = mpsc::sync_channel(0);
    let ending = [SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGALRM];
    let signals = Signals::new(ending.into_iter().chain([SIGCONT]))?;
    on_listening();
    spawn("signals", &sender, move |it| pass_signals(signals, it))?;
    spawn("collector", &sender, move |it| pass_readings(observer, it))?;
    let cannot = |error| format!("cannot use the terminal: {error}; for a plain table, add | cat");
    let mut screen = Some(Screen::enter().map_err(cannot)?);
    spawn("keys", &sender, pass_keys)?;

    let mut view = View::default();
    loop {
        if let Some(screen) = &mut screen {
            screen.draw(&mut view).map_err(cannot)?;
        }
        // It also draws when nothing comes, to show that the reading is getting old.
        match messages.recv_timeout(PERIOD) {
            Ok(Message::Reading(reading)) => view.take(reading.map_err(|it| it.to_string())),
            Ok(Message::Key(key)) => match view.press(key) {
                Some(Request::Quit) => return Ok(()),
                Some(Request::Redraw) => screen = None,
                Some(Request::Suspend) => {
                    screen = None;
                    // To the whole job, as the terminal itself would send it.
                    kill(Pid::from_raw(0), Signal::SIGTSTP)?;
                }
                None => {}
            },
            // A shell may have reset the terminal while we were stopped.
            Ok(Message::Continued) if screen::is_ours() => screen = None,
            Ok(Message::End(result)) => return result,
            Ok(Message::Continued | Message::Resized) | Err(_) => {}
        }
        if screen.is_none() && screen::is_ours() {
            screen = Some(Screen::enter().map_err(cannot)?);
        }
    }
}

/// The thread is never joined: it may be in a read that does not return.
fn spawn(
    name: &str,
    sender: &SyncSender<Message>,
    work: impl FnOnce(&SyncSender<Message>) -> io::Result<()> + Send + 'static,
) -> Result<(), String> {
    let sender = sender.clone();
    let thread = thread::Builder::new().name(name.into()).spawn(move || {
        let result = match catch_unwind(AssertUnwindSafe(|| work(&sender))) {
            Ok(result) => result.map_err(|it| format!("cannot read the terminal: {it}").into()),
            Err(_) => Err("stopped on an internal error, which is logged".into()),
        };
        let _ = sender.send(Message::End(result));
    });
    let cannot = |error| format!("cannot start a thread: {error}; raise pids.max or ulimit -u");
    thread.map(drop).map_err(cannot)
}

fn pass_signals(mut signals: Signals, sender: &SyncSender<Message>) -> io::Result<()> {
    for _ in signals.forever().take_while(|&signal| signal == SIGCONT) {
        let _ = sender.send(Message::Continued);
    }
    Ok(())
}

fn pass_keys(sender: &SyncSender<Message>) -> io::Result<()> {
    loop {
        let message = match event::read()? {
            Event::Key(key) if key.is_press() => Message::Key(key),
            Event::Resize(..) => Message::Resized,
            _ => continue,
        };
        if sender.send(message).is_err() {
            return Ok(());
        }
    }
}

fn pass_readings(mut observer: Observer, sender: &SyncSender<Message>) -> io::Result<()> {
    // The first rates come as soon as they can.
    let mut pause = MIN_SPAN;
    loop {
        let before = crate::clock::thread_cpu_time();
        let reading = observer.look(Depth::InnerCgroups).map(Box::new);
        let cost = crate::clock::thread_cpu_time().saturating_sub(before);
        if sender.send(Message::Reading(reading)).is_err() {
            return Ok(());
        }
        thread::sleep(std::mem::replace(&mut pause, PERIOD).max(cost * REST_FACTOR));
    }
}
