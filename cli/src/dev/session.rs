//! Applies the manifests and follows them, and does so again as a `--provider` changes.

use std::time::Duration;

use anyhow::{Result, bail};
use kube::Client;
use tokio::time::Instant;
use windlass_core::json;

use super::apply::{Applied, Applier};
use super::definitions::{self, Digests};
use super::progress::{self, Progress};
use super::stack::Stack;
use super::workspace::Workspace;
use super::{Args, WINDLASS_GROUP, hints, plugins, providers, terminal};
use crate::manifests::{self, Manifest, Problems};

/// How long the lines for kubectl wait for objects that are not Ready.
const HINTS_DELAY: Duration = Duration::from_secs(20);
/// How long a `Stalled` from before a restart may stand before the reconciler has looked again.
const STALE_STATUS: Duration = Duration::from_secs(20);
/// How long the API server may go by a CRD that has been replaced.
const SCHEMA_LAG: Duration = Duration::from_secs(2);
const REREAD: Duration = Duration::from_millis(500);

pub struct Session<'a> {
    args: &'a Args,
    log: &'a str,
    workspace: &'a Workspace,
    /// As the user wrote them.
    written: Vec<Manifest>,
    /// The [`summary`] of the last reading, which may have failed.
    last_read: String,
    /// What was last applied in full, as a digest, and the objects that came of it.
    applied: Option<(String, Progress)>,
    is_first: bool,
    has_hinted: bool,
}

/// What one round applies.
struct Work {
    manifests: Vec<Manifest>,
    crds: Digests,
}

impl<'a> Session<'a> {
    pub fn new(
        args: &'a Args,
        log: &'a str,
        workspace: &'a Workspace,
        written: Vec<Manifest>,
    ) -> Self {
        Self {
            args,
            log,
            workspace,
            last_read: digest(&written),
            written,
            applied: None,
            is_first: true,
            has_hinted: false,
        }
    }

    /// Starts everything and applies the manifests. It returns success only with `--once`.
    pub async fn run(mut self, stack: &mut Stack) -> Result<()> {
        let (args, log, workspace) = (self.args, self.log, self.workspace);
        providers::start_commands(args, log, workspace, &mut stack.providers).await?;
        plugins::start_given(args, log, workspace, &mut stack.providers).await?;
        // Someone who is working on a provider mends a fault, and does not start over.
        let goes_on = !args.once && !args.providers.is_empty();
        if !goes_on {
            self.start_providers(stack).await?;
        }
        stack.start_servers(args, log, workspace).await?;

        loop {
            let work = Box::pin(self.prepare(stack)).await;
            let round = async {
                let outcome = match work {
                    Ok(work) => Box::pin(self.round(&work, stack)).await,
                    Err(error) => Err(error),
                };
                match outcome {
                    Err(error) if goes_on => self.wait_for_edit(&error).await,
                    outcome => return Some(outcome),
                }
                None
            };
            tokio::select! {
                biased;
                error = stack.failure() => return Err(error),
                () = stack.restart() => {}
                outcome = round => if let Some(outcome) = outcome {
                    return outcome;
                },
            }
            self.is_first = false;
        }
    }

    /// Starts what the manifests need and nothing serves yet, and checks them against it all.
    async fn start_providers(&self, stack: &mut Stack) -> Result<()> {
        let (named, started) = (
            manifests::with_templates(&self.written),
            &mut stack.providers,
        );
        providers::start_first_party(self.args, self.log, &named, self.workspace, started).await?;
        plugins::start_named(self.log, &named, self.workspace, started).await?;
        providers::check_groups(&named, started)?;
        Ok(providers::check_kinds(&named, started)?)
    }

    async fn prepare(&mut self, stack: &mut Stack) -> Result<Work> {
        stack
            .providers
            .iter_mut()
            .for_each(providers::Provider::refresh);
        if !self.is_first
            && let Some(read) = self.reread()
        {
            self.last_read = summary(&read);
            self.written = read?;
        }
        self.start_providers(stack).await?;
        let mut manifests = self.written.clone();
        providers::register(&stack.client().await?, &mut manifests, &stack.providers).await?;
        for generated in stack
            .databases
            .iter()
            .flat_map(super::database::Server::manifests)
        {
            if manifests
                .iter()
                .all(|own| own.identity() != generated.identity())
            {
                manifests.push(generated);
            }
        }
        let named = manifests::with_templates(&self.written);
        let crds = definitions::expected(&stack.providers, &named).await?;
        Ok(Work { manifests, crds })
    }

    /// `None` if some came from a pipe, which can be read only once.
    fn reread(&self) -> Option<Result<Vec<Manifest>, Problems>> {
        let is_pipe = |path: &std::path::PathBuf| {
            path == "-" || (path.exists() && !path.is_file() && !path.is_dir())
        };
        (!self.args.paths.iter().any(is_pipe))
            .then(|| manifests::read(&self.args.paths, self.args.dir.as_deref()))
    }

    /// Returns when the manifests differ from those that failed, and have come to rest: a file that
    /// is being saved is empty for a moment.
    async fn wait_for_edit(&self, error: &anyhow::Error) {
        terminal::notes(format!("error: {error:#}").lines().map(str::to_owned));
        terminal::note("Waiting for the manifests to change, or a provider to restart");
        let mut before = None;
        loop {
            let now = self.reread().map(|read| summary(&read));
            if now == before && now.as_ref().is_some_and(|now| *now != self.last_read) {
                return;
            }
            before = now;
            tokio::time::sleep(REREAD).await;
        }
    }

    async fn round(&mut self, work: &Work, stack: &Stack) -> Result<()> {
        let (args, client) = (self.args, stack.client().await?);
        let deadline = Instant::now() + args.timeout;
        let patience = if self.workspace.is_reused || !self.is_first {
            STALE_STATUS
        } else {
            Duration::ZERO
        };

        // After a mere crash, to apply again would undo the very kubectl change that caused it.
        let wanted = json::digest(&(digest(&self.written), &work.crds));
        let is_news = self
            .applied
            .as_ref()
            .is_none_or(|(last, _)| *last != wanted);
        let applied = match self.applied.take().filter(|_| !is_news) {
            Some(same) => same,
            None => (wanted, self.apply(work, &client, deadline, patience).await?),
        };
        let (_, progress) = self.applied.insert(applied);
        if !self.is_first {
            progress.nudge().await?;
        }

        if is_news || !self.has_hinted {
            let hints_due = deadline.min(Instant::now() + HINTS_DELAY);
            if progress
                .settle(if args.once { deadline } else { hints_due }, patience)
                .await
            {
                terminal::print(progress::ALL_READY);
            } else if args.once {
                bail!("{}", progress.reasons());
            } else {
                terminal::print(&progress.reasons());
            }
        }
        if args.once {
            return Ok(());
        }
        if !self.has_hinted {
            terminal::print(&hints::text(&client, &work.manifests, self.workspace, stack).await?);
            self.has_hinted = true;
        }
        progress.follow().await;
        Ok(())
    }

    async fn apply(
        &self,
        work: &Work,
        client: &Client,
        deadline: Instant,
        patience: Duration,
    ) -> Result<Progress> {
        let Work { manifests, crds } = work;
        let mut applier = Applier::new(client.clone(), deadline);
        let mut progress = Progress::new(client.clone());

        // Providers bring the kinds of everything else, and may need a Secret to be reached.
        let (first, rest): (Vec<_>, Vec<_>) = manifests.iter().partition(|manifest| {
            manifest.group().is_empty()
                || manifest.is(WINDLASS_GROUP, "Provider")
                || manifest.is("apiextensions.k8s.io", "CustomResourceDefinition")
        });
        let groups = providers::groups(manifests);
        let has_conditions = |manifest: &Manifest| {
            manifest.group() == WINDLASS_GROUP || groups.contains(manifest.group())
        };
        terminal::note(&format!("Applying {} objects", manifests.len()));
        applier.create_namespaces(manifests).await?;
        progress.track(applier.apply(&first).await?, has_conditions);
        if !self.is_first {
            progress.nudge().await?;
        }
        if !progress.settle(deadline, patience).await {
            bail!("{}", progress.reasons());
        }
        definitions::installed(client, crds, deadline).await?;
        let lag = if crds.is_empty() {
            Duration::ZERO
        } else {
            SCHEMA_LAG
        };
        progress.track(
            apply_within(&mut applier, &rest, lag).await?,
            has_conditions,
        );
        Ok(progress)
    }
}

/// A refusal counts only once `lag` has passed.
async fn apply_within<'a>(
    applier: &mut Applier,
    manifests: &[&'a Manifest],
    lag: Duration,
) -> Result<Vec<Applied<'a>>> {
    let end = Instant::now() + lag;
    loop {
        let is_final = Instant::now() >= end;
        match applier.apply(manifests).await {
            Err(error) if error.is::<Problems>() && !is_final => tokio::time::sleep(REREAD).await,
            outcome => return outcome,
        }
    }
}

fn digest(manifests: &[Manifest]) -> String {
    json::digest(
        &manifests
            .iter()
            .map(|manifest| &manifest.object)
            .collect::<Vec<_>>(),
    )
}

fn summary(read: &Result<Vec<Manifest>, Problems>) -> String {
    read.as_ref()
        .map_or_else(Problems::to_string, |read| digest(read))
}
