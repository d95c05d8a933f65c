//! Holds vouching to a model of the kernel's counters.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

/// The depths of a tree's cgroups, parents first.
const DEPTHS: [usize; 9] = [0, 1, 2, 3, 3, 2, 1, 2, 2];

/// What befalls a cgroup just before the walk comes to some cgroup.
#[derive(Clone, Copy, Debug)]
enum Event {
    Nothing,
    /// A fork is refused in this cgroup.
    Refusal(usize),
    /// The controller is switched off and on for this cgroup and its subtree.
    Reset(usize),
    /// The cgroup that the walk is at is not read, or its read fails.
    Skip,
    Fault,
}

#[derive(Default)]
struct Model {
    counts: [u64; DEPTHS.len()],
    is_stale: [bool; DEPTHS.len()],
    memos: [Memo; DEPTHS.len()],
    vouchers: Vouchers,
    advice: Vec<Advice>,
}

fn subtree(top: usize) -> std::ops::Range<usize> {
    let end = (top + 1..DEPTHS.len()).find(|&it| DEPTHS[it] <= DEPTHS[top]);
    top..end.unwrap_or(DEPTHS.len())
}

impl Model {
    /// Every value must be one that its file has had during the walk.
    fn walk(&mut self, events: [Event; DEPTHS.len()]) {
        // Like inotify's queue, this is looked at only as a scrape starts.
        let is_stale = std::mem::take(&mut self.is_stale);
        let mut had = self.counts.map(|count| vec![count]);
        self.advice.clear();
        self.vouchers.start_walk(None);
        for (index, event) in events.into_iter().enumerate() {
            self.befall(event);
            (had.iter_mut().zip(self.counts)).for_each(|(had, count)| had.push(count));
            let (vouchers, memo) = (&mut self.vouchers, &mut self.memos[index]);
            vouchers.enter(DEPTHS[index]);
            if is_stale[index] {
                memo.distrust();
            }
            if matches!(event, Event::Skip) {
                continue;
            }
            let mut value = Field::Absent;
            let advice = vouchers.advise(&REFUSED_FORKS, memo, &mut value);
            self.advice.push(advice);
            if advice == Advice::Known {
                assert!(had[index].contains(&value.value().unwrap()), "{index}");
            } else {
                let value = Field::Present(self.counts[index]);
                let value = Some(&value).filter(|_| !matches!(event, Event::Fault));
                vouchers.note(&REFUSED_FORKS, memo, value);
            }
        }
    }

    fn befall(&mut self, event: Event) {
        match event {
            Event::Refusal(cgroup) => (0..DEPTHS.len())
                .filter(|&above| subtree(above).contains(&cgroup))
                .for_each(|above| self.counts[above] += 1),
            Event::Reset(top) => {
                self.counts[subtree(top)].fill(0);
                self.is_stale[subtree(top)].fill(true);
            }
            Event::Nothing | Event::Skip | Event::Fault => {}
        }
    }
}

fn event() -> impl Strategy<Value = Event> {
    prop_oneof![
        40 => Just(Event::Nothing),
        4 => (0..DEPTHS.len()).prop_map(Event::Refusal),
        1 => (0..DEPTHS.len()).prop_map(Event::Reset),
        4 => Just(Event::Skip),
        2 => Just(Event::Fault),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_value_that_is_vouched_for_is_as_fresh_as_the_scrape(
        walks in prop::collection::vec(prop::array::uniform(event()), 1..20),
    ) {
        let mut model = Model::default();
        walks.into_iter().for_each(|events| model.walk(events));
    }
}

#[test]
fn only_the_children_of_a_cgroup_that_has_changed_are_read() {
    use Advice::{Known, Read, ReadOnce};

    let (mut model, calm) = (Model::default(), [Event::Nothing; DEPTHS.len()]);
    model.walk(calm);
    assert_eq!(model.advice[..2], [Read, ReadOnce]);
    model.walk(calm);
    assert_eq!(model.advice[1..], [Known; DEPTHS.len() - 1]);
    model.befall(Event::Refusal(5));
    model.walk(calm);
    assert_eq!(
        model.advice,
        [Read, Read, Read, Known, Known, Read, Read, Known, Known]
    );
}

#[test]
fn nothing_is_vouched_for_by_what_was_read_before_a_remount() {
    let (mut model, calm) = (Model::default(), [Event::Nothing; DEPTHS.len()]);
    let remount = |model: &mut Model, pids| {
        let local = LocalEvents {
            memory: false,
            pids,
        };
        (model.vouchers).trust(trusted_files(Some((6, 12)), Some(local)));
    };
    remount(&mut model, false);
    model.walk(calm);
    remount(&mut model, false);
    model.walk(calm);
    assert_eq!(model.advice[1..], [Advice::Known; DEPTHS.len() - 1]);
    // Meanwhile the files are read without advice, and an event stays out of the parents' counts.
    remount(&mut model, true);
    model.counts[4] += 1;
    remount(&mut model, false);
    model.walk(calm);
    model.walk(calm);
    assert_eq!(model.advice[1..], [Advice::Known; DEPTHS.len() - 1]);
}

#[test]
fn on_v1_every_cgroup_is_read_in_the_two_walks_after_a_kill_on_the_host() {
    let (mut vouchers, mut memos) = (Vouchers::default(), <[Memo; 2]>::default());
    let mut reads = |host_kills| {
        vouchers.start_walk(host_kills);
        let is_read = |(depth, memo): (usize, &mut Memo)| {
            vouchers.enter(depth);
            let is_read = vouchers.advise(&V1_KILLS, memo, &mut Field::Absent) != Advice::Known;
            if is_read {
                vouchers.note(&V1_KILLS, memo, Some(&Field::Present(0)));
            }
            usize::from(is_read)
        };
        memos.iter_mut().enumerate().map(is_read).sum::<usize>()
    };
    let (calm, risen) = (Some(5), Some(6));
    let walks = [
        calm, calm, calm, risen, risen, risen, None, risen, risen, risen,
    ];
    assert_eq!(walks.map(&mut reads), [2, 2, 0, 2, 2, 0, 2, 2, 2, 0]);
}

#[test]
fn a_file_is_trusted_only_where_it_is_known_to_count_the_subtree() {
    let local = |memory, pids| Some(LocalEvents { memory, pids });
    for (kernel, local, expected) in [
        ("6.12.57+deb12", local(false, false), [1, 1, 1, 1]),
        ("7.0-rc1", local(true, false), [0, 1, 1, 1]),
        ("6.11.0", local(false, true), [1, 1, 1, 0]),
        ("6.12.0", None, [0, 1, 1, 0]),
        ("6.10.3", local(false, false), [1, 1, 1, 0]),
        ("6.8.0-31-generic", local(false, false), [1, 1, 0, 0]),
        ("4.19.0", local(false, false), [0, 1, 0, 0]),
        ("unheard of", local(false, false), [0, 1, 0, 0]),
    ] {
        let trusted = trusted_files(release(kernel), local);
        let files = [
            MEMORY_EVENTS.index,
            SWAP.index,
            IO.index,
            REFUSED_FORKS.index,
        ];
        assert_eq!(files.map(|it| u8::from(trusted[it])), expected, "{kernel}");
    }
}
