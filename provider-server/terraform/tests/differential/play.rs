//! Takes one side through a suite, and records what happened.

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::Value;
use windlass_sdk::untyped::Snapshot;

use crate::{
    case::{Action, Case, Suite, Variables},
    reconciler::Caller,
    target::Target,
};

/// `tofu`, or the bridge.
pub trait Side {
    const IS_BRIDGE: bool;

    /// Brings each resource to its turn's config.
    async fn apply(&mut self, turns: &[Turn<'_>]) -> Result<Vec<Outcome>>;
}

/// What is asked of one case in one round.
pub struct Turn<'a> {
    pub case: &'a Case,
    /// None asks for a delete.
    pub config: Option<Value>,
    pub import: Option<String>,
    pub stored: Option<&'a Instance>,
}

/// What either side stores about a resource.
#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Instance {
    pub schema_version: u64,
    pub attributes: Value,
    /// In base64.
    pub private: Option<String>,
    #[serde(default)]
    pub tainted: bool,
}

#[derive(Default)]
pub struct Outcome {
    /// None if planning failed.
    pub action: Option<Action>,
    pub error: Option<String>,
    pub instance: Option<Instance>,
    /// The bridge's last answer in this step, if it had one.
    pub snapshot: Option<Snapshot>,
}

pub struct Record {
    pub outcome: Outcome,
    /// What the bridge planned from the state that `tofu` had before the step.
    pub second_opinion: Option<Result<Action, String>>,
    /// What the case's probe said afterwards.
    pub probed: Option<String>,
    /// After a delete, whether the state from before it still finds something.
    pub lingers: Option<Result<bool, String>>,
}

pub struct Stage<'a> {
    pub suite: &'a Suite,
    pub target: &'a Target,
    /// Observes, with the state of either side.
    pub witness: &'a Caller<'a>,
}

impl Stage<'_> {
    /// Returns each case's history.
    pub async fn play<S: Side>(&self, side: &mut S) -> Result<Vec<Vec<Record>>> {
        for step in &self.suite.setup {
            let done = self.target.run(step, self.target.variables()).await;
            done.context("setup failed")?;
        }
        let cases = &self.suite.cases;
        let mut histories: Vec<Vec<Record>> = cases.iter().map(|_| Vec::new()).collect();
        for round in 0..cases.iter().map(Case::rounds).max().unwrap() {
            let (mut turns, mut playing) = (Vec::new(), Vec::new());
            for (case, history) in cases.iter().zip(&mut histories) {
                if round >= case.rounds() {
                    continue;
                }
                let prior = history.last().and_then(|r| r.outcome.instance.clone());
                let turn = self.prepare(case, round, prior.as_ref()).await?;
                let second_opinion = match (&prior, &turn.config) {
                    _ if S::IS_BRIDGE || case.is_data_source() || turn.import.is_some() => None,
                    (Some(prior), Some(config)) => {
                        let from = turn.stored.unwrap_or(prior);
                        Some(self.witness.plan(case, from, config).await)
                    }
                    _ => None,
                };
                turns.push(turn);
                playing.push((history, prior, second_opinion));
            }

            let outcomes = side.apply(&turns).await;
            let outcomes = outcomes.with_context(|| format!("step {} failed", round + 1))?;
            for ((turn, outcome), played) in turns.iter().zip(outcomes).zip(playing) {
                let (history, prior, second_opinion) = played;
                let lingers = match (&prior, &turn.config) {
                    (Some(prior), None) => Some(self.witness.finds(turn.case, prior).await),
                    _ => None,
                };
                let variables = self.variables(outcome.instance.as_ref().or(prior.as_ref()));
                history.push(Record {
                    outcome,
                    second_opinion,
                    probed: self.probe(turn.case, &variables).await?,
                    lingers,
                });
            }
        }
        Ok(histories)
    }

    /// Causes the step's drift, and says what is wanted.
    async fn prepare<'a>(
        &self,
        case: &'a Case,
        round: usize,
        prior: Option<&Instance>,
    ) -> Result<Turn<'a>> {
        let (step, variables) = (case.steps.get(round), self.variables(prior));
        if let Some(drift) = step.and_then(|step| step.drift.as_ref()) {
            let done = self.target.run(drift, &variables).await;
            done.with_context(|| format!("{}: the drift of step {}", case.address(), round + 1))?;
        }
        Ok(Turn {
            case,
            config: (case.config(round)).map(|config| self.target.variables().fill(&config)),
            import: step.and_then(|step| Some(variables.text(step.import.as_ref()?))),
            stored: step.and_then(|step| step.stored.as_ref()),
        })
    }

    async fn probe(&self, case: &Case, variables: &Variables) -> Result<Option<String>> {
        let Some(probe) = &case.probe else {
            return Ok(None);
        };
        let answer = self.target.run(probe, variables).await;
        Ok(Some(answer.with_context(|| {
            format!("{}: the probe", case.address())
        })?))
    }

    fn variables(&self, instance: Option<&Instance>) -> Variables {
        let attributes = instance.and_then(|instance| instance.attributes.as_object());
        let mut variables = Variables(attributes.cloned().into_iter().flatten().collect());
        variables.0.extend(self.target.variables().0.clone());
        variables
    }
}
