//! Runs tasks on a thread of their own, and starts another thread if a slice never returns.

use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{io, thread};

use super::budget::{Budget, CpuPercent};
use super::queue::{Queue, Queued};
use crate::clock::thread_cpu_time;
use crate::lock::lock;

/// A slice that takes longer is taken to hang.
pub const PATIENCE: Duration = Duration::from_secs(30);
/// With so many threads hanging, nothing more is measured until one returns.
pub const MAX_HUNG: usize = 8;
/// With so many hanging in one place, its other tasks wait, and leave the threads to other places.
pub const MAX_HUNG_IN_PLACE: usize = 2;
/// Nothing is measured once nobody has scraped for this long.
const MAX_UNWATCHED: Duration = Duration::from_secs(10 * 60);
/// So that tasks which are due close together share one wake-up.
const MIN_WAIT: Duration = Duration::from_secs(1);

pub trait Task: Queued + Send + Sized + 'static {
    /// What each thread has one of.
    type Tools;
    /// Tasks of one place are likely to hang together.
    type Place: PartialEq + Send;

    fn place(&self) -> Self::Place;

    /// Does one slice, in which it may come upon further tasks.
    fn run(&mut self, tools: &mut Self::Tools, found: &mut Vec<Self>) -> Next;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    Slice,
    /// It has finished, and is to run again after so many periods.
    After(u32),
}

pub struct Workers<T: Task>(Arc<Shared<T>>);

struct Shared<T: Task> {
    state: Mutex<State<T>>,
    changed: Condvar,
    tools: Box<dyn Fn() -> T::Tools + Send + Sync>,
}

struct State<T: Task> {
    queue: Queue<T>,
    budget: Budget,
    /// The number of the thread that takes tasks. Any other ends when its slice does.
    current: Option<u64>,
    threads_started: u64,
    /// When that thread began the slice that it is in, and where.
    busy: Option<(Instant, T::Place)>,
    hung: Vec<(u64, T::Place)>,
    tended_at: Instant,
    needs_review: bool,
}

impl<T: Task> Workers<T> {
    pub fn new(budget: CpuPercent, tools: impl Fn() -> T::Tools + Send + Sync + 'static) -> Self {
        let now = Instant::now();
        let state = State {
            queue: Queue::new(),
            budget: Budget::new(budget, now),
            current: None,
            threads_started: 0,
            busy: None,
            hung: Vec::new(),
            tended_at: now,
            needs_review: false,
        };
        Self(Arc::new(Shared {
            state: Mutex::new(state),
            changed: Condvar::new(),
            tools: Box::new(tools),
        }))
    }

    /// Call it when tasks are new, or may have become unwanted or outdated.
    pub fn change(&self, new: impl IntoIterator<Item = T>) {
        let mut state = lock(&self.0.state);
        new.into_iter().for_each(|task| state.queue.add(task));
        state.needs_review = true;
        // A thread that hangs, or was never started, would let the queue grow.
        if state.current.is_none() {
            state.queue.review(Instant::now());
        }
        self.0.changed.notify_all();
    }

    /// Call it on each scrape. It sees to it that a thread takes tasks.
    pub fn tend(&self, now: Instant) -> io::Result<()> {
        let mut state = lock(&self.0.state);
        if now.duration_since(std::mem::replace(&mut state.tended_at, now)) >= MAX_UNWATCHED {
            self.0.changed.notify_all();
        }
        if let Some((_, place)) = state.busy.take_if(|(since, _)| now > *since + PATIENCE)
            && let Some(number) = state.current.take()
        {
            state.hung.push((number, place));
        }
        if state.current.is_none() && state.hung.len() < MAX_HUNG {
            let (shared, number) = (self.0.clone(), state.threads_started);
            let thread = thread::Builder::new().name("disk".into());
            thread.spawn(move || shared.work(number))?;
            state.threads_started += 1;
            state.current = Some(number);
        }
        Ok(())
    }

    /// Shows the place of the slice that has hung for longest.
    pub fn first_hung<R>(&self, show: impl FnOnce(&T::Place) -> R) -> Option<R> {
        let state = lock(&self.0.state);
        state.hung.first().map(|(_, place)| show(place))
    }
}

/// No thread is waited for, since one may be in a call that does not return.
impl<T: Task> Drop for Workers<T> {
    fn drop(&mut self) {
        lock(&self.0.state).current = None;
        self.0.changed.notify_all();
    }
}

impl<T: Task> Shared<T> {
    /// The lock is never held during a slice or a rest, so a scrape never waits for either.
    fn work(&self, number: u64) {
        let (mut tools, mut found) = ((self.tools)(), Vec::new());
        let mut paid = Duration::ZERO;
        let mut state = lock(&self.state);
        while state.current == Some(number) {
            let now = Instant::now();
            if std::mem::take(&mut state.needs_review) {
                state.queue.review(now);
            }
            let State { queue, budget, .. } = &mut *state;
            let next = queue.next(budget, now);
            let (lane, mut task) = match next {
                Ok(next) => next,
                Err(wait) => {
                    let woken = self.changed.wait_timeout(state, wait.max(MIN_WAIT));
                    state = woken.unwrap_or_else(PoisonError::into_inner).0;
                    continue;
                }
            };
            if !task.is_wanted() {
                continue;
            }
            let (place, period) = (task.place(), state.budget.period());
            if state.hung.iter().filter(|it| it.1 == place).count() >= MAX_HUNG_IN_PLACE {
                state.queue.repeat(task, now + period);
                continue;
            }
            state.busy = Some((now, place));
            drop(state);

            let next = task.run(&mut tools, &mut found);

            let (now, used) = (Instant::now(), thread_cpu_time());
            let cost = used.saturating_sub(std::mem::replace(&mut paid, used));
            state = lock(&self.state);
            state.hung.retain(|&(hung, _)| hung != number);
            found.drain(..).for_each(|task| state.queue.add(task));
            match next {
                Next::Slice => state.queue.resume(task),
                Next::After(_) if task.is_outdated() => state.queue.repeat(task, now),
                Next::After(periods) => state.queue.repeat(task, now + period * periods),
            }
            state.queue.charge(lane, cost);
            let rest = state.budget.spend(cost, now);
            if state.current != Some(number) {
                // Its task is back in the queue, and the thread that took over may be asleep.
                return self.changed.notify_all();
            }
            state.busy = None;
            drop(state);
            thread::sleep(rest);

            let is_unwatched = |state: &mut State<T>| {
                state.current == Some(number) && state.tended_at.elapsed() >= MAX_UNWATCHED
            };
            let woken = self.changed.wait_while(lock(&self.state), is_unwatched);
            state = woken.unwrap_or_else(PoisonError::into_inner);
        }
    }
}
