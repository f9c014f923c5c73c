//! A model provider that keeps the contract, and the two targets that a config can lead to.

use std::collections::BTreeMap;

use windlass_core::{
    answer::{Class, Failure, Report, Snapshot, State},
    decide::CALL_TIMEOUT,
    record::Verb,
};

use crate::{
    checks::Truth,
    history::{Fault, Millis, Style},
    world::{World, millis},
};

/// What an object asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fields {
    pub size: u8,
    pub zone: u8,
    pub password: Option<u8>,
}

pub struct Resource {
    pub target: usize,
    pub name: String,
    pub fields: Fields,
    /// The fields before the last update, and when that was.
    pub earlier: Option<(Fields, Millis)>,
    /// The id of its create.
    pub made_by: Option<String>,
    pub born: Millis,
    pub died: Option<Millis>,
    /// Its create stopped half way, and no update has finished it.
    pub half_made: bool,
    pub truth: Truth,
}

#[derive(Clone)]
pub struct Call {
    pub object: usize,
    pub uid: u64,
    pub verb: Verb,
    pub id: String,
    pub attempt: u32,
    pub not_after: Millis,
    /// The only instance that may run it.
    pub instance: Option<String>,
    pub target: usize,
    pub name: Option<String>,
    pub fields: Fields,
    pub state: Option<State>,
    pub fault: Fault,
}

pub struct Job {
    call: Call,
    /// `None` until it has taken effect.
    pub outcome: Option<Report>,
    running: bool,
    /// `DeleteOperation` has dropped its result.
    pub dropped: bool,
}

#[derive(Default)]
pub struct Provider {
    pub instance: u32,
    pub jobs: Vec<Job>,
    /// Calls that are still on their way.
    network: Vec<Call>,
    /// Operations that the target itself knows, by token.
    at_target: BTreeMap<String, (Report, bool)>,
}

pub fn failure(class: Class, message: &str) -> Failure {
    Failure {
        class,
        message: message.into(),
        retry_after: None,
    }
}

fn lost() -> Report {
    Report::Lost(failure(Class::Unreachable, "no answer"))
}

fn failed(class: Class, no_effect: bool, partial: Snapshot) -> Report {
    Report::Failed {
        failure: failure(class, "the target said no"),
        no_effect,
        partial,
    }
}

/// State names its resource, and has a part that every read refreshes.
pub fn state_of(resource: usize, size: u8) -> State {
    State {
        version: 1,
        data: vec![u8::try_from(resource).unwrap(), size],
    }
}

pub fn resource_in(state: &State) -> usize {
    state.data[0].into()
}

pub fn token_of(resource: usize) -> String {
    format!("token-{resource}")
}

impl Job {
    pub fn id(&self) -> &str {
        &self.call.id
    }

    fn report(&self) -> Report {
        match &self.outcome {
            Some(outcome) if !self.running => outcome.clone(),
            outcome => Report::Running {
                token: outcome.is_some().then(|| self.call.token()),
                poll_after: None,
            },
        }
    }
}

impl Call {
    fn token(&self) -> String {
        format!("{}/{}", self.id, self.attempt)
    }
}

impl World {
    pub fn find(&self, target: usize, name: &str) -> Option<usize> {
        self.resources.iter().position(|resource| {
            resource.died.is_none() && resource.target == target && resource.name == name
        })
    }

    /// What a read shows, which may be as old as the settle window.
    pub fn read(&self, target: usize, name: &str) -> Option<Fields> {
        let lag = self.setup.settle_window * Millis::from(self.lagging_reads);
        let moment = self.now - lag;
        let resource = self.resources.iter().find(|resource| {
            (resource.target, &*resource.name) == (target, name)
                && resource.born <= moment
                && resource.died.is_none_or(|died| moment < died)
        })?;
        let earlier = resource.earlier.filter(|(_, until)| moment < *until);
        Some(earlier.map_or(resource.fields, |(fields, _)| fields))
    }

    pub fn send(&mut self, mut call: Call) -> Report {
        self.sends += 1;
        if !matches!(
            self.fault,
            Fault::WriteFails(_) | Fault::WriteReplyLost(_) | Fault::ReadFails | Fault::ForgetLost
        ) {
            call.fault = std::mem::replace(&mut self.fault, Fault::None);
        }
        match call.fault {
            Fault::Delayed | Fault::DelayedAndSlow => {
                self.provider.network.push(call);
                lost()
            }
            Fault::ReplyLost => {
                self.receive(call);
                lost()
            }
            // Only `Capabilities.operations` promises anything about a repeat.
            Fault::Repeated if self.setup.tracks_operations => {
                let instance = Some(self.provider.instance.to_string());
                let report = self.receive(call.clone());
                if !matches!(report, Report::Refused(_)) {
                    self.provider.network.push(Call { instance, ..call });
                }
                report
            }
            _ => self.receive(call),
        }
    }

    pub fn deliver_delayed_calls(&mut self) {
        for call in std::mem::take(&mut self.provider.network) {
            self.receive(call);
        }
    }

    fn receive(&mut self, call: Call) -> Report {
        let refuse = |why| Report::Refused(failure(Class::Other, why));
        let tracks = self.setup.tracks_operations;
        let jobs = &mut self.provider.jobs;
        if let Some(position) = jobs.iter().position(|job| tracks && job.call.id == call.id) {
            let job = &jobs[position];
            if job.dropped {
                return refuse("it has already run");
            }
            let has_failed = matches!(job.report(), Report::Failed { .. });
            if !has_failed || call.attempt <= job.call.attempt {
                return job.report();
            }
        }
        let is_busy = |job: &Job| {
            job.running
                && call.name.is_some()
                && (job.call.target, &job.call.name) == (call.target, &call.name)
        };
        let instance = self.provider.instance.to_string();
        if self.now > call.not_after
            || call.instance.as_ref().is_some_and(|only| *only != instance)
            || jobs.iter().any(is_busy)
            || call.fault == Fault::Refused
        {
            return refuse("aborted");
        }

        jobs.retain(|job| !tracks || job.call.id != call.id);
        let is_slow = matches!(call.fault, Fault::Slow | Fault::DelayedAndSlow);
        let has_token = tracks && call.fault == Fault::SlowWithToken;
        let outcome = (!is_slow).then(|| self.take_effect(&call));
        if let Some(outcome) = outcome.clone().filter(|_| has_token) {
            self.provider
                .at_target
                .insert(call.token(), (outcome, true));
        }
        let job = Job {
            call,
            outcome,
            running: is_slow || has_token,
            dropped: false,
        };
        let report = if job.running && !tracks {
            lost()
        } else {
            job.report()
        };
        self.provider.jobs.push(job);
        report
    }

    pub fn inquire(&self, id: &str, token: Option<&String>) -> Report {
        let job = self.provider.jobs.iter().find(|job| job.call.id == id);
        let at_target = token.and_then(|token| self.provider.at_target.get(token));
        match (job, at_target) {
            (Some(job), _) if !job.dropped => job.report(),
            (_, Some((_, true))) => Report::Running {
                token: None,
                poll_after: None,
            },
            (_, Some((outcome, false))) => outcome.clone(),
            (job, None) => Report::Unknown {
                never_seen_by: job.is_none().then(|| self.provider.instance.to_string()),
            },
        }
    }

    pub fn forget_operation(&mut self, id: &str) {
        if self.fault == Fault::ForgetLost || !self.setup.tracks_operations {
            return;
        }
        for job in &mut self.provider.jobs {
            job.dropped |= job.call.id == id && !job.running;
        }
    }

    pub fn end_operations(&mut self) {
        self.end_jobs(|_| true);
        for (_, running) in self.provider.at_target.values_mut() {
            *running = false;
        }
    }

    /// With no `GetOperation`, work lasts no longer than its call could.
    pub fn end_unseen_work_before(&mut self, moment: Millis) {
        if !self.setup.tracks_operations {
            self.end_jobs(|call| call.not_after + millis(CALL_TIMEOUT) <= moment);
        }
    }

    fn end_jobs(&mut self, is_due: impl Fn(&Call) -> bool) {
        for position in 0..self.provider.jobs.len() {
            let job = &self.provider.jobs[position];
            if job.running && is_due(&job.call) {
                let (call, outcome) = (job.call.clone(), job.outcome.clone());
                let outcome = outcome.unwrap_or_else(|| self.take_effect(&call));
                let job = &mut self.provider.jobs[position];
                (job.outcome, job.running) = (Some(outcome), false);
            }
        }
    }

    pub fn restart_provider(&mut self) {
        self.provider.instance += 1;
        self.provider.jobs.clear();
    }

    fn take_effect(&mut self, call: &Call) -> Report {
        match call.fault {
            Fault::FailsCleanly => return failed(Class::Other, true, Snapshot::default()),
            Fault::FailsInDoubt => return failed(Class::Other, false, Snapshot::default()),
            _ => {}
        }
        self.note(|| format!("{} {} takes effect", call.verb, call.id));
        let result = match call.verb {
            Verb::Create => self.create(call),
            Verb::Update => self.update(call),
            Verb::Delete => Ok(self.delete(call)),
        };
        match (result, call.fault) {
            (Err(class), _) => failed(class, true, Snapshot::default()),
            (Ok(partial), Fault::FailsHalfWay) => failed(Class::Other, false, partial),
            (Ok(_), Fault::FailsSilently) => failed(Class::Other, false, Snapshot::default()),
            (Ok(snapshot), _) => Report::Done(snapshot),
        }
    }

    fn create(&mut self, call: &Call) -> Result<Snapshot, Class> {
        let name = match self.setup.style {
            Style::Named => call.name.clone().expect("Observe gave the name"),
            Style::Repeatable => format!("of-{}", call.id),
            Style::Unrepeatable => format!("random-{}", self.resources.len()),
        };
        let half_made = matches!(call.fault, Fault::FailsHalfWay | Fault::FailsSilently);
        let resource = match self.find(call.target, &name) {
            Some(_) if self.setup.style == Style::Named => return Err(Class::AlreadyExists),
            Some(first) => {
                self.resources[first].half_made &= half_made;
                first
            }
            None => {
                self.resources.push(Resource {
                    target: call.target,
                    name: name.clone(),
                    fields: call.fields,
                    earlier: None,
                    made_by: Some(call.id.clone()),
                    born: self.now,
                    died: None,
                    half_made,
                    truth: Truth::default(),
                });
                self.check_creation(call, self.resources.len() - 1);
                self.resources.len() - 1
            }
        };
        let mut snapshot = Snapshot {
            external_name: Some(name),
            ..Snapshot::default()
        };
        if self.setup.keeps_state {
            snapshot.state = Some(state_of(resource, self.resources[resource].fields.size));
            snapshot.secret_outputs = [("token".into(), token_of(resource))].into();
        }
        Ok(snapshot)
    }

    fn named_by(&mut self, call: &Call) -> Option<usize> {
        let resource = self.find(call.target, call.name.as_ref()?)?;
        self.check_change(call, resource);
        Some(resource)
    }

    fn update(&mut self, call: &Call) -> Result<Snapshot, Class> {
        let position = self.named_by(call).ok_or(Class::Other)?;
        let resource = &mut self.resources[position];
        resource.earlier = Some((resource.fields, self.now));
        resource.fields.size = call.fields.size;
        if !matches!(call.fault, Fault::FailsHalfWay | Fault::FailsSilently) {
            resource.fields.password = call.fields.password;
            resource.half_made = false;
        }
        let state = call.state.as_ref();
        Ok(Snapshot {
            state: state.map(|state| state_of(resource_in(state), call.fields.size)),
            ..Snapshot::default()
        })
    }

    fn delete(&mut self, call: &Call) -> Snapshot {
        if let Some(resource) = self.named_by(call) {
            self.resources[resource].died = Some(self.now);
        }
        Snapshot::default()
    }
}
