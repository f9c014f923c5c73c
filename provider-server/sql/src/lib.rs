//! windlass providers for SQL databases.

mod compound;
mod password;
mod pool;
pub mod postgresql;
mod privileges;
mod requests;

#[cfg(test)]
fn seeded() -> proptest::test_runner::Config {
    proptest::test_runner::Config {
        rng_seed: proptest::test_runner::RngSeed::Fixed(5432),
        failure_persistence: None,
        ..Default::default()
    }
}
