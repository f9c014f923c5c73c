//! A history: a kind of provider, and what happens to it. Events hold all the randomness, so any
//! of them can be dropped and the rest still mean the same.

use windlass_core::api::Approval;

/// Milliseconds since the history began.
pub type Millis = i64;

pub const OBJECTS: usize = 2;
/// More effects than any pass has.
pub const WHOLE_PASS: u8 = u8::MAX;

/// How a create can be found again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Style {
    Named,
    Repeatable,
    Unrepeatable,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Second {
    Absent,
    /// It wants the first object's name.
    Rival,
    Dependant,
}

#[derive(Clone, Copy, Debug)]
pub struct Setup {
    pub style: Style,
    pub keeps_state: bool,
    pub tracks_operations: bool,
    pub scoped: bool,
    pub settle_window: Millis,
    pub approval: Approval,
    pub protected: bool,
    pub adopts: bool,
    pub has_password: bool,
    pub second: Second,
    /// The first object gets one undisturbed pass before the events.
    pub warm: bool,
    /// Calls that are still in the network when the faults stop arrive after this round, from 0.
    pub last_calls_arrive: usize,
}

/// What goes wrong with the first effect that it fits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    None,
    /// This many API writes succeed first.
    WriteFails(u8),
    WriteReplyLost(u8),
    ReadFails,
    ForgetLost,
    Refused,
    ReplyLost,
    /// The call times out, and stays in the network.
    Delayed,
    /// The call runs, and a copy is still on its way to the same instance.
    Repeated,
    FailsCleanly,
    /// It fails with no effect, and cannot say so.
    FailsInDoubt,
    FailsHalfWay,
    /// It fails half way, and cannot say what it made.
    FailsSilently,
    /// It runs on, and takes effect at its end.
    Slow,
    /// It takes effect, and runs on under a token that outlives the provider.
    SlowWithToken,
    DelayedAndSlow,
}

/// Which state Secrets come with a restore.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Secrets {
    FromBackup,
    /// They are applied after the objects have run.
    Late,
    /// They outlived the objects.
    Current,
}

/// A set of `managementPolicies`, which always has `Observe`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allowed {
    pub create: bool,
    pub update: bool,
    pub delete: bool,
}

impl Allowed {
    pub const ALL: Self = Self {
        create: true,
        update: true,
        delete: true,
    };
}

#[derive(Clone, Copy, Debug)]
pub enum Event {
    /// Runs some effects of an object's pass, which begins if none is under way.
    Work {
        object: usize,
        effects: u8,
        fault: Fault,
        stale_cache: bool,
        lagging_reads: bool,
    },
    Wait(Millis),
    Crash,
    /// Another reconciler takes the Lease, and the old one does not know.
    Takeover,
    OldLeaderWorks(u8),
    DelayedCallsArrive,
    OperationsEnd,
    ProviderRestarts,

    Resize(usize, u8),
    Rezone(usize, u8),
    RotatePassword,
    SetPolicies(usize, Allowed),
    ToggleObserveOnly,
    /// Sets `spec.externalName` to a resource that is not the object's own.
    NameAnother(usize),
    Delete(usize),
    DeleteNamespace,
    KubectlReplace(usize),
    /// Applies the first object's manifest, annotations and all, under the second's name.
    CopyManifest,
    Repoint,
    /// A person reads the object's message. Offered the choice, they undo or else approve.
    Person {
        object: usize,
        undoes: bool,
    },

    SizeDrifts(usize),
    ZoneDrifts(usize),
    Vanishes(usize),
    StrangerCreates,
    StateIsLost(usize),
    Backup,
    Restore(Secrets),
}

#[derive(Clone, Debug)]
pub struct History {
    pub setup: Setup,
    pub events: Vec<Event>,
}

/// The splitmix generator, written out so that a seed means the same in every version.
struct Random(u64);

impl Random {
    fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        usize::try_from((mixed ^ (mixed >> 31)) % bound as u64).unwrap()
    }

    fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }
}

impl History {
    pub fn of(seed: u64) -> Self {
        let random = &mut Random(seed);
        let setup = setup(random);
        // A history that keeps to a few kinds of trouble goes deeper into each.
        let troubles: Vec<usize> = (0..3).map(|_| random.below(TROUBLES)).collect();
        let mut events = Vec::new();
        for _ in 0..3 + random.below(6) {
            let object = usize::from(setup.second != Second::Absent && random.one_in(2));
            if setup.warm || !events.is_empty() {
                let kind = random.pick(&troubles);
                trouble(random, kind, object, &mut events);
            }
            let work = work(random, object);
            events.push(work);
            aftermath(random, object, work, &mut events);
        }
        Self { setup, events }
    }
}

fn setup(random: &mut Random) -> Setup {
    use Approval::{Always, Destroy, Never, Replace};
    Setup {
        style: random.pick(&[Style::Named, Style::Repeatable, Style::Unrepeatable]),
        keeps_state: random.one_in(2),
        tracks_operations: !random.one_in(3),
        scoped: !random.one_in(4),
        settle_window: random.pick(&[0, 5_000, 20_000]),
        approval: random.pick(&[Never, Never, Never, Replace, Replace, Destroy, Always]),
        protected: random.one_in(10),
        adopts: random.one_in(4),
        has_password: random.one_in(5),
        second: match random.below(8) {
            0 => Second::Rival,
            1 => Second::Dependant,
            _ => Second::Absent,
        },
        warm: random.one_in(3),
        last_calls_arrive: random.pick(&[0, 0, 2]),
    }
}

fn work(random: &mut Random, object: usize) -> Event {
    let writes = random.pick(&[0, 1, 2, 3]);
    let fault = random.pick(&[
        Fault::WriteFails(writes),
        Fault::WriteReplyLost(writes),
        Fault::ReadFails,
        Fault::ForgetLost,
        Fault::Refused,
        Fault::ReplyLost,
        Fault::Delayed,
        Fault::Delayed,
        Fault::Repeated,
        Fault::FailsCleanly,
        Fault::FailsInDoubt,
        Fault::FailsHalfWay,
        Fault::FailsSilently,
        Fault::Slow,
        Fault::SlowWithToken,
        Fault::DelayedAndSlow,
    ]);
    let part = u8::try_from(1 + random.below(10)).unwrap();
    Event::Work {
        object,
        effects: random.pick(&[part, WHOLE_PASS]),
        fault: random.pick(&[fault, Fault::None]),
        stale_cache: random.one_in(4),
        lagging_reads: random.one_in(2),
    }
}

/// What the processes, the network and the clock do between two stretches of work.
fn aftermath(random: &mut Random, object: usize, work: Event, events: &mut Vec<Event>) {
    let is_cut_short = matches!(work, Event::Work { effects, .. } if effects != WHOLE_PASS);
    if is_cut_short && random.one_in(2) {
        events.push(random.pick(&[Event::Crash, Event::Crash, Event::Takeover]));
    }
    for _ in 0..random.below(3) {
        events.push(match random.below(10) {
            0..3 => Event::Wait(random.pick(&[2_000, 6_000, 11_000, 25_000, 70_000])),
            3 | 4 => Event::DelayedCallsArrive,
            5 => Event::OperationsEnd,
            6 => Event::ProviderRestarts,
            7 => Event::OldLeaderWorks(random.pick(&[1, 2, WHOLE_PASS])),
            _ => Event::Person {
                object,
                undoes: random.one_in(4),
            },
        });
    }
}

fn calm_work(object: usize, effects: u8) -> Event {
    Event::Work {
        object,
        effects,
        fault: Fault::None,
        stale_cache: false,
        lagging_reads: false,
    }
}

/// The last few are none at all.
const TROUBLES: usize = 22;

fn trouble(random: &mut Random, kind: usize, object: usize, events: &mut Vec<Event>) {
    let value = random.pick(&[0, 1, 2]);
    let has_backup = events.iter().any(|event| matches!(event, Event::Backup));
    let last = match kind {
        0 => Event::Resize(object, value),
        1 | 2 => Event::Rezone(object, value),
        3 => random.pick(&[Event::RotatePassword, Event::SizeDrifts(object)]),
        4 => Event::SetPolicies(
            object,
            Allowed {
                create: random.one_in(2),
                update: random.one_in(2),
                delete: random.one_in(2),
            },
        ),
        5 => random.pick(&[Event::ToggleObserveOnly, Event::NameAnother(object)]),
        6 => Event::Delete(object),
        7 => random.pick(&[Event::Delete(object), Event::DeleteNamespace]),
        8 => random.pick(&[Event::KubectlReplace(object), Event::CopyManifest]),
        9 => Event::Repoint,
        10 => random.pick(&[Event::SizeDrifts(object), Event::ZoneDrifts(object)]),
        11 => Event::Vanishes(object),
        12 => random.pick(&[Event::StrangerCreates, Event::StateIsLost(object)]),
        13 | 14 if has_backup => Event::Restore(random.pick(&[
            Secrets::FromBackup,
            Secrets::FromBackup,
            Secrets::Late,
            Secrets::Current,
        ])),
        13 | 14 => Event::Backup,
        15 => Event::Person {
            object,
            undoes: false,
        },
        // Chance alone seldom lines these up: a backup in mid-replacement, and a quick undo.
        16 => {
            let undoes = false;
            events.extend([
                Event::Rezone(object, value),
                calm_work(object, WHOLE_PASS),
                Event::Person { object, undoes },
                calm_work(object, random.pick(&[0, 3, 4, 5, 8])),
                Event::Backup,
            ]);
            if random.one_in(2) {
                events.push(work(random, object));
            }
            Event::Restore(Secrets::FromBackup)
        }
        17 => {
            events.extend([
                Event::Rezone(object, value),
                calm_work(object, random.pick(&[1, 2, 3])),
            ]);
            Event::Rezone(object, 0)
        }
        _ => return,
    };
    events.push(last);
}
