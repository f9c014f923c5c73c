//! Plays a history, lets the faults stop, and deletes the namespace.

use std::{
    cell::RefCell,
    pin::Pin,
    rc::Rc,
    task::{Context, Waker},
};

use windlass_core::{api::Approval, decide::SEND_WINDOW};

use crate::{
    history::{Event, Fault, History, Millis, OBJECTS, WHOLE_PASS},
    pass::{Leader, Pass},
    rules::Rule,
    world::{World, millis},
};

/// Longer than a call and a settle window together.
const ROUND: Millis = 90_000;
const MAX_ROUNDS: usize = 20;

#[derive(Default)]
struct Process {
    leader: Rc<RefCell<Leader>>,
    passes: [Option<Pin<Box<dyn Future<Output = ()>>>>; OBJECTS],
}

impl Process {
    fn start(world: &World) -> Self {
        let process = Self::default();
        process.catch_up(world);
        process
    }

    fn catch_up(&self, world: &World) {
        let mut leader = self.leader.borrow_mut();
        (leader.cache, leader.instance) = (world.cluster.clone(), world.provider.instance);
    }

    fn advance(&mut self, object: usize, effects: u8) {
        let mut context = Context::from_waker(Waker::noop());
        for _ in 0..effects {
            self.passes[object].take_if(|pass| pass.as_mut().poll(&mut context).is_ready());
            if self.passes[object].is_none() {
                return;
            }
        }
    }
}

struct Simulation {
    world: Rc<RefCell<World>>,
    current: Process,
    old: Process,
}

pub fn play(history: &History, without: Option<Rule>, tells: bool) -> World {
    let world = World::new(history.setup, without, tells);
    let mut simulation = Simulation {
        current: Process::start(&world),
        old: Process::default(),
        world: Rc::new(RefCell::new(world)),
    };
    if history.setup.warm {
        simulation.first_pass();
    }
    for event in &history.events {
        if !simulation.has_failed() {
            simulation
                .world
                .borrow_mut()
                .note(|| format!("* {event:?}"));
            simulation.happen(*event);
        }
    }
    simulation.calm_down();
    simulation.tear_down();

    let world = simulation.world.clone();
    drop(simulation);
    Rc::into_inner(world).unwrap().into_inner()
}

impl Simulation {
    fn has_failed(&self) -> bool {
        self.world.borrow().violation.is_some()
    }

    fn work(&mut self, object: usize, effects: u8, stale_cache: bool) {
        if !stale_cache {
            self.current.catch_up(&self.world.borrow());
        }
        self.world.borrow_mut().has_looked = true;
        if self.current.passes[object].is_none() {
            let Some(pass) = Pass::load(&self.world, &self.current.leader, object) else {
                return;
            };
            self.current.passes[object] = Some(Box::pin(pass.run()));
            self.current.advance(object, 1);
        }
        self.current.advance(object, effects);
    }

    fn happen(&mut self, event: Event) {
        let shared = self.world.clone();
        let mut world = shared.borrow_mut();
        match event {
            Event::Work {
                object,
                effects,
                fault,
                stale_cache,
                lagging_reads,
            } => {
                (world.fault, world.lagging_reads) = (fault, lagging_reads);
                drop(world);
                self.work(object, effects, stale_cache);
                let mut world = shared.borrow_mut();
                (world.fault, world.lagging_reads) = (Fault::None, false);
            }
            Event::OldLeaderWorks(effects) => {
                drop(world);
                (0..OBJECTS).for_each(|object| self.old.advance(object, effects));
            }
            Event::Crash => self.current = Process::start(&world),
            Event::Takeover => {
                // The Lease outlasts every `not_after` that its holder has chosen.
                world.wait(millis(SEND_WINDOW) + 1);
                self.old = std::mem::replace(&mut self.current, Process::start(&world));
                self.old.leader.borrow_mut().deposed = true;
            }
            Event::Restore(secrets) => {
                if let Some(backup) = world.backup.clone() {
                    world.end_operations();
                    world.wait(ROUND);
                    world.restore(backup, secrets);
                    (self.current, self.old) = (Process::start(&world), Process::default());
                }
            }
            Event::Wait(time) => world.wait(time),
            Event::DelayedCallsArrive => world.deliver_delayed_calls(),
            Event::OperationsEnd => world.end_operations(),
            Event::ProviderRestarts => world.restart_provider(),
            Event::Resize(object, size) => world.edit(object, |manifest| manifest.size = size),
            Event::Rezone(object, zone) => world.rezone(object, zone),
            Event::RotatePassword => world.password = world.password.map(|version| version + 1),
            Event::SetPolicies(object, allowed) => {
                world.edit(object, |manifest| manifest.allowed = allowed);
            }
            Event::ToggleObserveOnly => world.observe_only ^= true,
            Event::NameAnother(object) => world.name_another(object),
            Event::Delete(object) => world.delete_object(object),
            Event::DeleteNamespace => world.delete_namespace(),
            Event::KubectlReplace(object) => world.kubectl_replace(object),
            Event::CopyManifest => world.copy_manifest(),
            Event::Repoint => drop(world.repoint()),
            Event::Person { object, undoes } => world.follow_message(object, undoes),
            Event::SizeDrifts(object) => world.tamper(object, |found| found.fields.size = 9),
            Event::ZoneDrifts(object) => world.tamper(object, |found| found.fields.zone = 9),
            Event::Vanishes(object) => {
                let now = world.now;
                world.tamper(object, |found| found.died = Some(now));
            }
            Event::StrangerCreates => drop(world.create_stranger("first")),
            Event::StateIsLost(object) if !world.terminating => world.cluster.states[object] = None,
            Event::StateIsLost(_) => {}
            Event::Backup => world.back_up(),
        }
    }

    /// A create that succeeds at once costs 3 writes, plus 2 for state and 1 for its outputs.
    fn first_pass(&mut self) {
        self.work(0, WHOLE_PASS, false);
        let mut world = self.world.borrow_mut();
        if world.setup.approval != Approval::Always {
            let budget = if world.setup.keeps_state { 6 } else { 3 };
            let is_cheap = world.writes <= budget && world.object(0).unwrap().is_ready();
            world.require(is_cheap, "a create was not Ready within its writes");
        }
    }

    /// Runs passes, with a person at hand, until `is_done` holds after one that wrote nothing.
    fn run_until(&mut self, is_done: impl Fn(&World) -> bool, or_else: &str) {
        for round in 0..MAX_ROUNDS {
            if self.has_failed() {
                return;
            }
            let mut world = self.world.borrow_mut();
            world.clear_the_way();
            if world.terminating {
                world.delete_namespace();
            }
            (world.writes, world.sends) = (0, 0);
            drop(world);
            (0..OBJECTS).for_each(|object| self.work(object, WHOLE_PASS, false));

            let mut world = self.world.borrow_mut();
            if world.writes + world.sends == 0 && is_done(&world) {
                return;
            }
            (0..OBJECTS).for_each(|object| world.follow_message(object, false));
            if round == world.setup.last_calls_arrive {
                world.deliver_delayed_calls();
            }
            // Slow work outlasts a round.
            if round % 2 == 1 {
                world.end_operations();
            }
            world.wait(ROUND);
        }
        self.world.borrow_mut().fail(or_else);
    }

    fn calm_down(&mut self) {
        self.world.borrow_mut().note(|| "* the faults stop".into());
        for object in 0..OBJECTS {
            self.current.advance(object, WHOLE_PASS);
            self.old.advance(object, WHOLE_PASS);
        }

        let all_ready = |world: &World| {
            let mut objects = world.cluster.objects.iter().flatten();
            objects.all(|live| live.is_ready() && !live.deleting && !world.terminating)
        };
        self.run_until(all_ready, "the objects did not come to rest");
        let mut world = self.world.borrow_mut();
        for object in 0..OBJECTS {
            if world.object(object).is_some() {
                world.check_at_rest(object);
            }
        }
    }

    fn tear_down(&mut self) {
        let mut world = self.world.borrow_mut();
        world.note(|| "* the namespace is deleted".into());
        world.delete_namespace();
        drop(world);
        let is_empty = |world: &World| world.cluster.objects.iter().all(Option::is_none);
        self.run_until(is_empty, "the namespace's deletion did not end");
        let mut world = self.world.borrow_mut();
        world.deliver_delayed_calls();
        world.end_operations();
    }
}
