//! The benchmark of docs/performance.md: release builds on a real API server.

mod chart;
mod floor;
mod report;
mod rig;
mod scenarios;
mod servers;
mod usage;

use anyhow::{Context, Result};
use clap::{Parser, ValueEnum};

use report::Table;
use scenarios::{fleet, latency, secrets, slow, terraform};

#[derive(Parser)]
#[command(bin_name = "cargo bench --bench scale --")]
struct Args {
    /// What to measure. The default is all of it.
    scenarios: Vec<Scenario>,

    /// How often each figure is taken, but for those of `hold`.
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,

    /// Divides every number of objects, for a quick look.
    #[arg(long, default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=100))]
    shrink: u8,

    /// Rewrite these scenarios' tables and charts in the docs.
    #[arg(long, conflicts_with = "shrink")]
    write: bool,

    /// `cargo bench` passes it.
    #[arg(long, hide = true)]
    bench: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Scenario {
    /// 1,000 Servers to Ready: windlass, the floor and kopf.
    Peers,
    /// 10,000 Servers to Ready: windlass and the floor.
    Fleet,
    /// 100,000 Servers, once.
    Hold,
    /// Edits and callbacks, with 10,000 polls due.
    Latency,
    /// Creates beside 5,000 open operations.
    Slow,
    /// Memory beside 20,000 unrelated Secrets.
    Secrets,
    /// Drift checks against `tofu plan`, and the bridge's memory.
    Terraform,
}

impl Scenario {
    async fn run(self, table: &mut Table, shrink: usize, runs: u8) -> Result<()> {
        for _ in 0..runs {
            match self {
                Self::Peers => fleet::against_peers(table, 1_000 / shrink).await?,
                Self::Fleet => fleet::against_floor(table, 10_000 / shrink).await?,
                Self::Hold => _ = fleet::windlass(table, 100_000 / shrink).await?,
                Self::Latency => return latency::run(table, 10_000 / shrink, runs).await,
                Self::Slow => slow::run(table, 5_000 / shrink).await?,
                Self::Secrets => secrets::run(table, 20_000 / shrink).await?,
                Self::Terraform => terraform::run(table).await?,
            }
        }
        Ok(())
    }

    /// The rows that are drawn, by the names of their files.
    fn charts(self) -> &'static [(&'static str, &'static str)] {
        match self {
            Self::Peers => &[("cpu", fleet::CPU), ("memory", fleet::PEAKS)],
            Self::Fleet => &[("time", fleet::TIME)],
            _ => &[],
        }
    }
}

#[tokio::main]
async fn main() -> Result<()> {
    let args = Args::parse();
    let chosen = |it: &&Scenario| args.scenarios.is_empty() || args.scenarios.contains(it);
    for &scenario in Scenario::value_variants().iter().filter(chosen) {
        let name = scenario.to_possible_value().context("a hidden scenario")?;
        let name = name.get_name();
        let runs = match scenario {
            Scenario::Hold => 1,
            _ => args.runs,
        };
        let mut table = Table::default();
        eprintln!("measuring {name}");
        Box::pin(scenario.run(&mut table, args.shrink.into(), runs)).await?;
        let text = format!("{table}\n{}\n", report::caption(name, runs)?);
        println!("{text}");
        if args.write {
            report::write_section(name, &text)?;
            for (file, row) in scenario.charts() {
                report::write_chart(file, &chart::bars(row, &table.row(row)))?;
            }
        }
    }
    Ok(())
}
