//! Runs async tests on one runtime, around one lazily started [`World`].

use std::{process::ExitCode, sync::Arc};

use futures::future::LocalBoxFuture;
use libtest_mimic::{Arguments, Trial};
use tokio::{
    runtime::Runtime,
    sync::{OnceCell, RwLock, Semaphore},
};

use super::World;

/// Tests mostly wait, so more of them than there are cores can run at once.
const THREADS: usize = 4;
/// Large tests keep the cores busy, so they wait for the small ones, and few run at once.
const LARGE_AT_ONCE: usize = 2;

/// When a test runs, in this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Turn {
    Shared,
    /// It stops a shared process.
    Alone,
    /// It keeps a cluster of its own busy, and waits for as long as that makes progress.
    Apart,
}

pub struct Test {
    pub name: String,
    pub turn: Turn,
    /// It needs a large download or minutes of work, so it runs only with `--include-ignored`.
    pub large: bool,
    pub body: for<'a> fn(&'a World) -> LocalBoxFuture<'a, ()>,
}

/// Lists `async fn(&World)` tests: `tests![a, b; alone: c; apart: d; large: e; large_apart: f]`.
/// One that is left out is dead code, which fails the lints.
macro_rules! tests {
    (
        $($shared:ident),* $(,)?
        $(; alone: $($alone:ident),+ $(,)?)?
        $(; apart: $($apart:ident),+ $(,)?)?
        $(; large: $($large:ident),+ $(,)?)?
        $(; large_apart: $($large_apart:ident),+ $(,)?)?
    ) => {
        pub fn tests() -> Vec<$crate::support::Test> {
            vec![
                $(tests!(@one $shared, Shared, false),)*
                $($(tests!(@one $alone, Alone, false),)+)?
                $($(tests!(@one $apart, Apart, false),)+)?
                $($(tests!(@one $large, Shared, true),)+)?
                $($(tests!(@one $large_apart, Apart, true),)+)?
            ]
        }
    };
    (@one $test:ident, $turn:ident, $large:literal) => {
        $crate::support::Test {
            name: format!("{}::{}", module_path!().trim_start_matches("e2e::"), stringify!($test)),
            turn: $crate::support::Turn::$turn,
            large: $large,
            body: |world| Box::pin($test(world)),
        }
    };
}
pub(crate) use tests;

struct Stage {
    runtime: Runtime,
    world: OnceCell<World>,
    turn: RwLock<()>,
    /// Each small test holds it for reading.
    small: RwLock<()>,
    large: Semaphore,
}

pub fn run(mut tests: Vec<Test>) -> ExitCode {
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(THREADS);
    let stage = Arc::new(Stage {
        runtime: Runtime::new().unwrap(),
        world: OnceCell::new(),
        turn: RwLock::new(()),
        small: RwLock::new(()),
        large: Semaphore::new(LARGE_AT_ONCE),
    });

    tests.sort_by_key(|test| (test.turn, test.large));
    let trials = tests.into_iter().map(|test| {
        let (stage, large) = (stage.clone(), test.large);
        Trial::test(test.name.clone(), move || {
            stage.runtime.block_on(stage.play(&test));
            Ok(())
        })
        .with_ignored_flag(large)
    });
    let conclusion = libtest_mimic::run(&arguments, trials.collect());
    if let Some(world) = stage.world.get() {
        stage.runtime.block_on(world.stop(conclusion.has_failed()));
    }
    conclusion.exit_code()
}

impl Stage {
    async fn play(&self, test: &Test) {
        let world = self.world.get_or_init(World::start).await;
        let _turn = if test.turn == Turn::Alone {
            Err(self.turn.write().await)
        } else {
            Ok(self.turn.read().await)
        };
        let _place = if test.large && test.turn == Turn::Shared {
            drop(self.small.write().await);
            Err(self.large.acquire().await.unwrap())
        } else {
            Ok(self.small.read().await)
        };
        if test.turn != Turn::Shared {
            // An earlier test may have failed with something stopped.
            world.revive().await;
        }
        (test.body)(world).await;
        world.reconciler.check().unwrap();
    }
}
