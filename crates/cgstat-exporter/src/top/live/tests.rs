use std::fs::File;
use std::io::Read;
use std::process::Command;

use nix::pty::openpty;
use nix::sys::termios::tcgetattr;
use ratatui::Terminal;
use ratatui::backend::TestBackend;
use ratatui::crossterm::event::{KeyCode, KeyModifiers};
use ratatui::style::Color;

use super::*;
use crate::metrics::Family;
use crate::model::RunState;
use crate::overview::scene::{MIB, Scene};

fn host() -> Scene {
    let mut scene = Scene::default();
    scene.service("/cron.service").cpu(0.0).memory(50.0, 50.0);
    scene.inner("/cron.service/backup").cpu(0.0);
    let web = scene.running("web").cpu(0.5).throttled(0.1);
    (web.memory(34.0, 89.0).set(Family::OomEvents, 0.0))
        .rate(Family::PressureIoFull, 0.2)
        .rate(Family::FsWriteBytes, 2.0 * MIB)
        .rate(Family::NetworkReceiveBytes, 3072.0)
        .set(Family::FsUsage, 7.0 * MIB);
    scene.container("db", RunState::Exited).exit(137, true, 5.0);
    scene
}

fn view_of(scene: &Scene) -> View {
    let mut view = View::default();
    view.take(Ok(Box::new(scene.overview())));
    view
}

/// A newline stands for Enter, and an escape for Esc.
fn press(view: &mut View, keys: &str) -> Option<Request> {
    let code = |key| match key {
        '\n' => KeyCode::Enter,
        '\x1b' => KeyCode::Esc,
        _ => KeyCode::Char(key),
    };
    (keys.chars()).fold(None, |_, key| view.press(code(key).into()))
}

fn drawn(view: &mut View, width: u16, height: u16, has_color: bool) -> ratatui::buffer::Buffer {
    let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
    let frame = terminal.draw(|frame| draw::draw(frame, view, has_color));
    frame.unwrap().buffer.clone()
}

fn screen(view: &mut View, width: u16, height: u16) -> Vec<String> {
    let buffer = drawn(view, width, height, true);
    let line = |y| String::from_iter((0..width).map(|x| buffer[(x, y)].symbol()));
    (0..height).map(|y| line(y).trim_end().into()).collect()
}

fn names(view: &View) -> Vec<String> {
    let name = |index| view.name(view.row(index).unwrap());
    (0..view.row_count()).map(name).collect()
}

#[test]
fn an_all_clear_says_that_some_checks_could_not_be_made() {
    let mut scene = Scene::default();
    scene.running("web").cpu(0.5);
    assert_eq!(
        screen(&mut view_of(&scene), 80, 13)[1],
        "Nothing needs attention, but not all was checked (press a)"
    );
}

#[test]
fn eighty_columns_hold_the_findings_and_the_table() {
    assert_eq!(
        screen(&mut view_of(&host()), 80, 13),
        [
            "cgstat  2 workloads, 1 stopped",
            "2 things need attention",
            "OOM kill     db: killed 5 s ago, and is down",
            "near limit   web: peaked at 89% of its 100 MiB; 34% now",
            "NAME              STATE       ↓CPU  THR   MEM LIMIT MEM%    STALL IO/s NET/s OOM",
            "web               running     0.50  10%   34M  100M  34%   io:20% 2.0M  3.0K   0",
            "cron.service      running     0.00    -   50M  100M  50%        -    -     -   -",
            "db                exited         -    -     -     -    -        -    -     -   1",
            "",
            "",
            "container web  /containers/0000000000000…000000000000000000000000000000000000002",
            "mem peak 89M  disk 7.0M",
            "q quit  Enter open  / filter  <> sort  a attention  d disk  ? help"
        ]
    );
}

#[test]
fn keys_sort_filter_and_open() {
    let mut view = view_of(&host());
    let mut after = |keys| {
        assert_eq!(press(&mut view, keys), None);
        names(&view).join(" ")
    };
    assert_eq!(after(""), "web cron.service db");
    assert_eq!(after("m"), "cron.service web db");
    assert_eq!(after("n"), "cron.service db web");
    assert_eq!(after("r"), "web db cron.service");
    assert_eq!(after("/q"), "");
    assert_eq!(after("\x1b/exited\n"), "db");
    assert_eq!(after("\x1b/CRON\n"), "cron.service");
    assert_eq!(after("\n"), "cron.service /backup");
    assert_eq!(after("\x1b"), "cron.service");
    assert_eq!(after("\x1b"), "web db cron.service");
    assert_eq!(press(&mut view, "q"), Some(Request::Quit));
    press(&mut view, "/");
    let interrupt = KeyEvent::new(KeyCode::Char('c'), KeyModifiers::CONTROL);
    assert_eq!(view.press(interrupt), Some(Request::Quit));
}

#[test]
fn a_column_without_room_appears_when_it_is_sorted_by() {
    let mut view = view_of(&host());
    assert!(!screen(&mut view, 80, 24).concat().contains("DISK"));
    press(&mut view, "n<<");
    assert!(screen(&mut view, 80, 24).concat().contains("↓DISK"));
}

#[test]
fn the_selection_follows_its_workload_and_stays_in_sight() {
    let fleet = |sign: f64| {
        let mut scene = Scene::default();
        for index in 0..100 {
            (scene.running(format!("c{index}"))).cpu(100.0 + sign * f64::from(index));
        }
        scene
    };
    let mut view = view_of(&fleet(-1.0));
    press(&mut view, "jj");
    view.take(Ok(Box::new(fleet(1.0).overview())));
    assert_eq!(view.cursor.index, 97);
    assert!(
        screen(&mut view, 80, 24)
            .iter()
            .any(|it| it.starts_with("c2 "))
    );
}

#[test]
fn a_failed_reading_is_said_above_the_last_table() {
    let mut view = view_of(&host());
    view.take(Err("no \x1b cgroups".into()));
    let lines = screen(&mut view, 80, 24);
    assert_eq!(lines[0], r"Not updated: no \u{1b} cgroups");
    assert!(lines.iter().any(|it| it.starts_with("web ")));
}

#[test]
fn no_name_steers_the_terminal_or_breaks_a_pane_of_any_size() {
    let mut scene = Scene::default();
    let long = "漢👩‍👩‍👧e\u{301}".repeat(200);
    for name in [&b"\x1b]0;x\x07\r\xc2\x9b\xff"[..], long.as_bytes(), b""] {
        (scene.running(name).cpu(1.0).memory(95.0, 95.0)).set(Family::FsUsage, 1.0);
    }
    scene.missing = vec![("sizes", "\x1b[2J".into())];
    let mut view = view_of(&scene);
    for keys in ["", "a", "d", "?", "\x1bj\n", "\x1b/\x07漢"] {
        press(&mut view, keys);
        for width in [0, 1, 2, 13, 14, 30, 80, 300] {
            for height in [0, 1, 2, 3, 10, 24] {
                let text = screen(&mut view, width, height).concat();
                assert!(!text.contains(char::is_control), "{text:?}");
            }
        }
    }
    press(&mut view, "\x1ba");
    let escaped = r"\u{1b}]0;x\u{7}\r\u{9b}\xff";
    assert!(screen(&mut view, 80, 24).concat().contains(escaped));
    let plain = crate::top::plain::text(&scene.overview());
    assert!(plain.contains(escaped) && !plain.replace('\n', "").contains(char::is_control));
}

#[test]
fn color_can_be_turned_off() {
    let is_colored = |has_color| {
        let cells = drawn(&mut view_of(&host()), 80, 24, has_color).content;
        cells.iter().any(|it| it.fg != Color::Reset)
    };
    assert_eq!([true, false].map(is_colored), [true, false]);
}

/// Runs itself again, on a terminal of its own, to panic there.
#[test]
fn a_panic_gives_the_terminal_back() {
    const CHILD: &str = "CGSTAT_TEST_PANIC_ON_SCREEN";
    if std::env::var_os(CHILD).is_some() {
        let _screen = Screen::enter().unwrap();
        panic!("on purpose");
    }
    let size = nix::pty::Winsize {
        ws_row: 24,
        ws_col: 80,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    let pty = openpty(&size, None).unwrap();
    let before = tcgetattr(&pty.slave).unwrap();
    let ended = Command::new(std::env::current_exe().unwrap())
        .args(["--nocapture", "a_panic_gives_the_terminal_back"])
        .env(CHILD, "1")
        .stdin(pty.slave.try_clone().unwrap())
        .stdout(pty.slave.try_clone().unwrap())
        .output()
        .unwrap();
    assert!(
        String::from_utf8_lossy(&ended.stderr).contains("on purpose"),
        "{ended:?}"
    );
    assert_eq!(tcgetattr(&pty.slave).unwrap(), before);

    // Other tests' children may have inherited the terminal, so its end cannot be waited for.
    nix::unistd::write(&pty.slave, b"\0").unwrap();
    let output = io::BufReader::new(File::from(pty.master))
        .bytes()
        .map(Result::unwrap);
    let output = String::from_iter(output.take_while(|&it| it != 0).map(char::from));
    let (_, since_entering) = output.split_once("\x1b[?1049h").unwrap();
    assert!(
        since_entering.contains("\x1b[?25h\x1b[?1049l"),
        "{output:?}"
    );
}
