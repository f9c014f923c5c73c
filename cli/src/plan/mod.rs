//! `windlass plan`: what applying manifests would do to the live resources.
//!
//! The API server says what each object would be (`subjects`), and the reconciler what it would
//! then do (`ask`). `pending` marks the answers that the manifests' other objects put in doubt.

mod ask;
mod dry_run;
mod kinds;
mod pending;
mod reads;
mod report;
mod subjects;
mod text;

use std::io::{IsTerminal, Write, stdout};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use futures::{StreamExt, stream};
use serde_json::Value;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout_at};
use windlass_core::admission::defaults;
use windlass_core::api::{GROUP, annotation};
use windlass_core::preview::{self, Answer, Effect, Fault};

use crate::manifests::{self, Manifest, Options};
use crate::{cluster, signals, terminal};
use ask::Asker;
use kinds::Kinds;
use pending::Finding;
use report::Report;
use subjects::{State, Subject, Survey};

const CONCURRENCY: usize = 8;

#[derive(clap::Args)]
#[command(
    after_help = "Exit codes: 0 for no change, 2 for changes, 1 for an error or a problem, and 3 with --fail-on-destroy."
)]
pub struct Args {
    /// Manifests: files, folders, or `-` for standard input.
    #[arg(short = 'f', long = "filename", value_name = "PATH", required = true, num_args = 1..)]
    paths: Vec<PathBuf>,

    /// The namespace of objects that name none. The default is that of the kubeconfig.
    #[arg(short, long)]
    namespace: Option<String>,

    /// The manifests before this change. Objects that only they have are planned as deleted.
    #[arg(long, value_name = "DIR")]
    base: Option<PathBuf>,

    /// How to print the plan.
    #[arg(short, long, value_name = "FORMAT", default_value = "text")]
    output: Format,

    /// How long the whole plan may take, such as `90s` or `5m`.
    #[arg(long, value_name = "DURATION", default_value = "2m", value_parser = windlass_runtime::parse_interval)]
    timeout: Duration,

    /// Exit with 3, not 2, if the plan destroys something, as a delete or a replacement does.
    #[arg(long)]
    fail_on_destroy: bool,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

pub async fn run(args: Args) -> Result<ExitCode> {
    let report = plan(&args).await;
    let report = report.map_err(|error| anyhow!(terminal::lines(&format!("{error:#}"))))?;
    let printed = match args.output {
        Format::Json => serde_json::to_string_pretty(&report)? + "\n",
        Format::Text => {
            let no_color = std::env::var_os("NO_COLOR").is_some_and(|value| !value.is_empty());
            text::render(&report, stdout().is_terminal() && !no_color)
        }
    };
    stdout().write_all(printed.as_bytes())?;
    Ok(ExitCode::from(match report.summary {
        summary if summary.problems > 0 => 1,
        summary if summary.destroys && args.fail_on_destroy => 3,
        summary if summary.changes => 2,
        _ => 0,
    }))
}

async fn plan(args: &Args) -> Result<Report> {
    let client = cluster::connect().await?;
    let options = Options {
        skipped: args.base.as_deref(),
        namespace: Some((args.namespace.as_deref()).unwrap_or(client.default_namespace())),
        // A change may add the first object, or remove the last.
        may_be_empty: args.base.is_some(),
    };
    let manifests = manifests::read_with(&args.paths, options)?;
    let base = manifests::read_with(args.base.as_slice(), options)?;

    let deadline = Instant::now() + args.timeout;
    let too_slow = || {
        format!(
            "the API server took over {:?}; raise --timeout",
            args.timeout
        )
    };
    let own_version = format!("{GROUP}/v1");
    let versions = manifests.iter().chain(&base).map(Manifest::api_version);
    let kinds = Kinds::discover(&client, versions.chain([&*own_version]).collect());
    let kinds = timeout_at(deadline, kinds).await.with_context(too_slow)??;
    let previews = kinds.get(&own_version, preview::KIND).context(
        "the cluster has no kind Preview; start or upgrade the reconciler, which installs it",
    )?;
    let survey = Survey {
        client: &client,
        kinds: &kinds,
        manifests: &manifests,
        base: &base,
    };
    let subjects = timeout_at(deadline, survey.subjects()).await;
    let subjects = subjects.with_context(too_slow)??;

    let asker = Asker {
        client: &client,
        previews,
        timeout: args.timeout,
        ended: watch::Sender::new(false),
    };
    let mut findings = consult(&asker, subjects, deadline).await?;
    pending::settle(&mut findings);
    Ok(Report::new(findings))
}

/// However it ends, every Preview that was made has been deleted by then.
async fn consult<'a>(
    asker: &Asker<'_>,
    mut subjects: Vec<Subject<'a>>,
    deadline: Instant,
) -> Result<Vec<Finding<'a>>> {
    subjects.retain(|subject| subject.live().or(subject.next()).is_some());
    let is_asked = |subject: &Subject<'_>| {
        subject.managed && matches!(subject.state, State::Known { .. }) && !is_backup(subject)
    };
    let questions = subjects.iter().enumerate().filter(|(_, one)| is_asked(one));
    let answers = stream::iter(questions).map(async |(position, subject)| {
        let answer = asker.ask(&subject.key, subject.next()).await;
        asker.ended.send_modify(|ended| *ended |= answer.is_err());
        (position, answer)
    });
    let answers = answers.buffer_unordered(CONCURRENCY).collect::<Vec<_>>();
    let mut answers = Box::pin(answers);
    let stop = signals::stop_requested()?;
    let answers = tokio::select! {
        all = &mut answers => {
            drop(answers);
            all
        }
        () = sleep_until(deadline) => {
            asker.ended.send_replace(true);
            answers.await
        }
        () = stop => {
            asker.ended.send_replace(true);
            answers.await;
            bail!("interrupted");
        }
    };

    let mut answered = vec![None; subjects.len()];
    let none_asked = answers.is_empty();
    for (position, answer) in answers {
        answered[position] = answer?;
    }
    let late = format!("the reconciler did not answer in {:?}", asker.timeout);
    ensure!(
        none_asked || answered.iter().any(Option::is_some),
        "{late}; check that `windlass run` is running and may watch previews, or raise --timeout"
    );
    let finding = |(subject, answer): (Subject<'a>, Option<Answer>)| Finding {
        answer: match answer {
            Some(answer) => annotate(&subject, answer),
            None if is_asked(&subject) => Answer::from(Fault {
                reason: "Timeout".into(),
                message: format!("{late}; raise --timeout, or check this object's provider"),
            }),
            None => unasked(&subject),
        },
        subject,
        known_after: Vec::new(),
    };
    Ok(subjects.into_iter().zip(answered).map(finding).collect())
}

/// Whether the manifest brings a record that the live object does not have.
fn is_backup(subject: &Subject<'_>) -> bool {
    let record = |object: &Value| object["metadata"]["annotations"][annotation::RECORD].clone();
    let brought = record(&subject.manifest.object);
    subject.next().is_some() && !brought.is_null() && subject.live().map(record) != Some(brought)
}

fn unasked(subject: &Subject<'_>) -> Answer {
    let mut answer = Answer::default();
    if !subject.managed {
        answer.action = subject.edit();
    } else if is_backup(subject) {
        answer.notes.push(format!(
            "its manifest has the annotation {}, and a restore cannot be previewed",
            annotation::RECORD
        ));
    }
    answer
}

/// Adds what only the manifest and the live object can tell.
fn annotate(subject: &Subject<'_>, mut answer: Answer) -> Answer {
    if let Some(pause) = answer.problem.take_if(|it| it.reason == "ReconcilePaused") {
        answer
            .notes
            .push(format!("it is paused: {}", pause.message));
        if subject.edit() == Effect::None {
            answer.action = Effect::None;
        }
    }
    let Some(next) = subject.next() else {
        return answer;
    };
    if !next["metadata"]["deletionTimestamp"].is_null() {
        answer
            .notes
            .push("the live object is already being deleted".into());
    }
    let declared = &subject.manifest.object["spec"]["forProvider"];
    let fields = next["spec"]["forProvider"]
        .as_object()
        .into_iter()
        .flatten();
    let defaults = defaults::of(next);
    let kept: Vec<_> = (fields.map(|(name, _)| name.as_str()))
        .filter(|name| declared.get(name).is_none() && !defaults.contains_key(*name))
        .collect();
    if !kept.is_empty() {
        answer.notes.push(format!(
            "the manifest lacks [{}], which an apply keeps, as something else set them",
            kept.join(", ")
        ));
    }
    answer
}
