//! The files that a [`HeldCgroup`](super::HeldCgroup) keeps open.
//!
//! On v2 a controller's files come and go while the cgroup lives. systemd, for one, turns the cpu
//! controller on only when a unit gets a quota. A descriptor that was held before the controller
//! went off stays dead, so such a file is opened again. While a file is switched off, its switch is
//! held and read in its place: that is `cgroup.controllers`, or `cgroup.pressure`.

use std::time::{Duration, Instant};

use super::reader::{HostDir, LazyDir, Place, Tree};
use crate::budget::Children;
use crate::error::optional;
use crate::parse::{self, Source};
use crate::sys::Fd;
use crate::text::Text;
use crate::{Controller, Dir, ErrorKind, File, Result, Value, Version, v2};

/// Ancestors further up than this are not held, so that a deep cgroup cannot use up descriptors.
const MOST_ANCESTORS: usize = 32;

/// The kernel shows that a controller is on a moment before it makes the controller's files. A file
/// that has not come after this long is one that this kernel lacks.
const GRACE: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub(crate) struct Slots {
    dirs: Vec<HeldDir>,
}

#[derive(Debug)]
struct HeldDir {
    key: Key,
    slots: Vec<Slot>,
    children: Option<Children>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Key {
    Level { tree: usize, up: usize },
    Host(HostDir),
}

impl From<Place<'_>> for Key {
    #[inline]
    fn from(place: Place<'_>) -> Self {
        match place {
            Place::Level(tree, up) => Self::Level {
                tree: tree.index,
                up,
            },
            Place::Host(dir, _) => Self::Host(dir),
        }
    }
}

impl Slots {
    /// Opens those of the named files that are not held yet.
    pub(crate) fn hold(&mut self, place: Place<'_>, names: &[Text]) -> Result<()> {
        if matches!(place, Place::Level(_, up) if up > MOST_ANCESTORS) {
            return Ok(());
        }
        let slots = &mut self.entry(place).slots;
        let mut dir = LazyDir { place, dir: None };
        for &name in names {
            if slots.iter().any(|slot| slot.name == name) {
                continue;
            }
            match State::open(&mut dir, &name) {
                Ok(state) => slots.push(Slot { name, state }),
                // Each read will try the file, and report it as an unheld read does.
                Err(error) if error.kind() == ErrorKind::PermissionDenied => {}
                Err(error) => return Err(place.name(error)),
            }
        }
        Ok(())
    }

    /// Holds files of the cgroup itself, in the version of `tree`.
    pub(super) fn hold_own(
        &mut self,
        tree: Option<Tree<'_>>,
        v1: &[Text],
        v2: &[Text],
    ) -> Result<()> {
        tree.map_or(Ok(()), |tree| {
            self.hold(Place::Level(tree, 0), tree.choose(v1, v2))
        })
    }

    /// Holds files of the cgroup and of each visible ancestor, in the version of `tree`.
    pub(crate) fn hold_levels(
        &mut self,
        tree: Option<Tree<'_>>,
        v1: &[Text],
        v2: &[Text],
    ) -> Result<()> {
        let Some(tree) = tree else {
            return Ok(());
        };
        for up in tree.levels() {
            self.hold(Place::Level(tree, up), tree.choose(v1, v2))?;
        }
        self.hold(Place::Level(tree, tree.member.depth), tree.root_markers())
    }

    pub(super) fn children(&mut self, place: Place<'_>) -> Option<&mut Option<Children>> {
        let index = self.position(place)?;
        Some(&mut self.dirs[index].children)
    }

    #[inline]
    pub(super) fn at(&mut self, place: Place<'_>) -> &mut [Slot] {
        match self.position(place) {
            Some(index) => &mut self.dirs[index].slots,
            None => &mut [],
        }
    }

    #[inline]
    fn position(&self, place: Place<'_>) -> Option<usize> {
        self.dirs.iter().position(|dir| dir.key == place.into())
    }

    fn entry(&mut self, place: Place<'_>) -> &mut HeldDir {
        let index = self.position(place).unwrap_or_else(|| {
            self.dirs.push(HeldDir {
                key: place.into(),
                slots: Vec::new(),
                children: None,
            });
            self.dirs.len() - 1
        });
        &mut self.dirs[index]
    }
}

#[derive(Debug)]
pub(super) struct Slot {
    pub(super) name: Text,
    state: State,
}

#[derive(Debug)]
enum State {
    Open(Fd),
    Off {
        switch: Switch,
        /// Of the switch's file.
        fd: Fd,
        seen_on: Option<Instant>,
    },
    /// The kernel has no such file here, and no setting would bring it.
    Absent,
}

impl Slot {
    #[inline]
    pub(super) fn read<T>(
        &mut self,
        dir: &mut LazyDir<'_>,
        mut parse: impl FnMut(Source<'_>) -> Result<T>,
    ) -> Result<Option<T>> {
        match &self.state {
            State::Open(fd) => match parse(Source::borrowed(fd)) {
                Err(error) if error.kind() == ErrorKind::Removed => {
                    match State::open(dir, &self.name)? {
                        // The file is between going and coming back. The dead descriptor stays, as it
                        // does if the cgroup is gone, so that the next read comes here again.
                        State::Absent => return Ok(None),
                        state => self.state = state,
                    }
                }
                result => return result.map(Some),
            },
            State::Off { .. } => self.check_switch(dir)?,
            State::Absent => {}
        }
        match &self.state {
            State::Open(fd) => parse(Source::borrowed(fd)).map(Some),
            _ => Ok(None),
        }
    }

    fn check_switch(&mut self, dir: &mut LazyDir<'_>) -> Result<()> {
        let State::Off {
            switch,
            fd,
            seen_on,
        } = &mut self.state
        else {
            return Ok(());
        };
        if !switch.is_on(fd)? {
            *seen_on = None;
            return Ok(());
        }
        let is_overdue = seen_on.get_or_insert_with(Instant::now).elapsed() > GRACE;
        match State::open(dir, &self.name)? {
            State::Absent if !is_overdue => {}
            state => self.state = state,
        }
        Ok(())
    }
}

impl State {
    fn open(lazy: &mut LazyDir<'_>, name: &Text) -> Result<Self> {
        let switch = Switch::of(lazy.place, name);
        let dir = match lazy.get() {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::Absent),
            dir => dir?,
        };
        if let Some(fd) = optional(dir.open_file(name.as_bytes()))? {
            return Ok(Self::Open(fd));
        }
        Ok(match switch {
            Some(switch) => switch.hold_if_off(dir)?.unwrap_or(Self::Absent),
            None => Self::Absent,
        })
    }
}

/// The setting that decides whether a file exists.
#[derive(Clone, Copy, Debug)]
enum Switch {
    Controller(Controller),
    Pressure,
}

impl Switch {
    fn of(place: Place<'_>, name: &Text) -> Option<Self> {
        let Place::Level(tree, _) = place else {
            return None;
        };
        match (tree.member.version(), name.as_str().split_once('.')?) {
            (Version::V1, _) => None,
            (Version::V2, (_, "pressure")) => Some(Self::Pressure),
            (Version::V2, (prefix, _)) => {
                Controller::from_name(prefix.as_bytes()).map(Self::Controller)
            }
        }
    }

    fn hold_if_off(self, dir: &Dir) -> Result<Option<State>> {
        let name = match self {
            Self::Controller(_) => v2::CGROUP_CONTROLLERS.name,
            Self::Pressure => v2::CGROUP_PRESSURE.name,
        };
        let Some(fd) = optional(dir.open_file(name.as_bytes()))? else {
            return Ok(None);
        };
        Ok((!self.is_on(&fd)?).then_some(State::Off {
            switch: self,
            fd,
            seen_on: None,
        }))
    }

    fn is_on(self, fd: &Fd) -> Result<bool> {
        fn read<T: Value>(fd: &Fd, file: File<T>) -> Result<T> {
            parse::value(Source::borrowed(fd), file.name.as_bytes(), file.delivery)
        }

        match self {
            Self::Controller(controller) => {
                Ok(read(fd, v2::CGROUP_CONTROLLERS)?.contains(controller))
            }
            Self::Pressure => read(fd, v2::CGROUP_PRESSURE),
        }
    }
}
