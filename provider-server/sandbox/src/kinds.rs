//! The three kinds, which differ only in how they are named and in what they remember.

use std::marker::PhantomData;

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};
use windlass_sdk::{
    Code, Column, Error, Kind, Listed, Observation, ObservationOf, Owner, Page, Progress, Request,
    Result, Secret, SecretOutput, Snapshot, SnapshotOf, Validation, Violation,
};

use crate::{
    fields::{Fields, Inputs, MAX_DELAY_MS, Outputs, delay},
    store::{Name, Store},
};

const PAGE_SIZE: usize = 500;

#[derive(PartialEq)]
pub enum Naming {
    /// `<namespace>.<name>`, known before the create.
    ByOwner,
    /// Derived from the operation id, so that a repeated create finds what the first one made.
    ByOperation,
    Random,
}

pub trait Flavor: Send + Sync + 'static {
    const KIND: &'static str;
    const PLURAL: &'static str;
    const NAMING: Naming;
    type State: Serialize + DeserializeOwned + Send + Sync + 'static;

    fn new_state() -> Option<Self::State> {
        None
    }

    fn secret_outputs() -> Vec<SecretOutput> {
        Vec::new()
    }

    fn token(_state: &Self::State) -> Option<Secret> {
        None
    }
}

pub struct Bucket;

impl Flavor for Bucket {
    const KIND: &'static str = "Bucket";
    const PLURAL: &'static str = "buckets";
    const NAMING: Naming = Naming::ByOwner;
    type State = ();
}

pub struct Server;

impl Flavor for Server {
    const KIND: &'static str = "Server";
    const PLURAL: &'static str = "servers";
    const NAMING: Naming = Naming::ByOperation;
    type State = ();
}

pub struct Ticket;

#[derive(Serialize, Deserialize)]
pub struct TicketState {
    token: Secret,
}

impl Flavor for Ticket {
    const KIND: &'static str = "Ticket";
    const PLURAL: &'static str = "tickets";
    const NAMING: Naming = Naming::Random;
    type State = TicketState;

    fn new_state() -> Option<TicketState> {
        let token = hex::encode(rand::random::<[u8; 16]>()).into();
        Some(TicketState { token })
    }

    fn secret_outputs() -> Vec<SecretOutput> {
        vec![SecretOutput::secret(
            "token",
            "A random text, made with the ticket.",
        )]
    }

    fn token(state: &TicketState) -> Option<Secret> {
        Some(state.token.clone())
    }
}

pub struct Resources<F> {
    pub store: Store,
    pub scope: String,
    pub flavor: PhantomData<F>,
}

impl<F: Flavor> Resources<F> {
    /// The name, where it is known without making anything.
    fn known_name(request: &Request<Self>) -> Result<Option<Name>> {
        let Owner {
            namespace, name, ..
        } = request.owner();
        match request.external_name() {
            Some(name) => Name::parse(name).map(Some),
            None if F::NAMING == Naming::ByOwner && !name.is_empty() => {
                Name::parse(&format!("{namespace}.{name}")).map(Some)
            }
            None => Ok(None),
        }
    }

    fn new_name(request: &Request<Self>) -> Result<Name> {
        let id = match F::NAMING {
            Naming::ByOwner => {
                let message = "a Bucket needs an owner or an external name";
                let unnamed = || Error::new(Code::InvalidArgument, message).no_effect();
                return Self::known_name(request)?.ok_or_else(unnamed);
            }
            Naming::ByOperation => hex::encode(&Sha256::digest(request.operation_id())[..8]),
            Naming::Random => hex::encode(rand::random::<[u8; 8]>()),
        };
        Name::parse(&format!("{}-{id}", F::KIND.to_lowercase()))
    }

    fn snapshot(name: &Name, file: &Fields, state: Option<&F::State>) -> SnapshotOf<Self> {
        let snapshot = Snapshot::new(name.as_str(), Outputs::read(name.as_str(), file));
        match state.and_then(F::token) {
            Some(token) => snapshot.with_secret("token", token),
            None => snapshot,
        }
    }
}

/// Waits first, so that the failure can be an asynchronous one.
async fn fail_if_asked(inputs: &Inputs) -> Result<()> {
    match inputs.fail_with.as_deref() {
        None | Some("") => Ok(()),
        Some(message) => {
            delay(inputs.delay_ms).await;
            Err(Error::new(Code::Unknown, message).no_effect())
        }
    }
}

impl<F: Flavor> Kind for Resources<F> {
    const KIND: &'static str = F::KIND;
    const PLURAL: &'static str = F::PLURAL;
    const CREATE_REPEATABLE: bool = matches!(F::NAMING, Naming::ByOperation);
    const LISTABLE: bool = true;
    type Config = ();
    type Inputs = Inputs;
    type Outputs = Outputs;
    type State = F::State;

    fn secret_outputs(&self) -> Vec<SecretOutput> {
        F::secret_outputs()
    }

    fn columns(&self) -> Vec<Column> {
        vec![Column::new("Size", "size"), Column::new("Zone", "zone")]
    }

    async fn observe(&self, request: &Request<Self>) -> Result<ObservationOf<Self>> {
        let observation = match Self::known_name(request) {
            // Nothing can have an unusable name, and saying so lets its object go.
            Err(_) if request.deleting() => Observation::absent(),
            Err(error) => return Err(error),
            Ok(None) => Observation::absent(),
            Ok(Some(name)) => {
                let file = if request.deleting() {
                    self.store.exists(&name).await?.then(Fields::new)
                } else {
                    self.store.read(&name).await?
                };
                match file {
                    Some(file) => Observation::found(Self::snapshot(&name, &file, request.state())),
                    None if F::NAMING == Naming::ByOwner => {
                        Observation::absent_named(name.as_str())
                    }
                    // A create picks a new name, so the old one must not pass for its name.
                    None => Observation::absent(),
                }
            }
        };
        Ok(observation.in_scope(&self.scope))
    }

    async fn create(&self, request: &Request<Self>) -> Result<Progress<SnapshotOf<Self>>> {
        let (inputs, name) = (request.inputs()?, Self::new_name(request)?);
        let earlier = if Self::CREATE_REPEATABLE {
            self.store.read(&name).await?
        } else {
            None
        };
        let file = if let Some(file) = earlier {
            file
        } else {
            fail_if_asked(inputs).await?;
            let mut file = Fields::from_iter([("id".into(), name.as_str().into())]);
            inputs.apply_to(&mut file, |keys| request.is_initial(keys));
            if !self.store.create(&name, &file).await? && !Self::CREATE_REPEATABLE {
                let message = format!("{} {:?} already exists", F::KIND, name.as_str());
                return Err(Error::new(Code::AlreadyExists, message).no_effect());
            }
            file
        };
        delay(inputs.delay_ms).await;
        let state = F::new_state();
        let snapshot = Self::snapshot(&name, &file, state.as_ref());
        Ok(Progress::Done(Snapshot { state, ..snapshot }))
    }

    async fn update(&self, request: &Request<Self>) -> Result<Progress<SnapshotOf<Self>>> {
        let inputs = request.inputs()?;
        fail_if_asked(inputs).await?;
        let refuse = |message: &str| Error::new(Code::FailedPrecondition, message).no_effect();
        let name = Self::known_name(request)?.ok_or_else(|| refuse("it has no external name"))?;
        let file = self.store.read(&name).await.map_err(Error::no_effect)?;
        let mut file = file.ok_or_else(|| refuse("it no longer exists"))?;
        inputs.apply_to(&mut file, |keys| request.is_initial(keys));
        self.store.replace(&name, &file).await?;
        delay(inputs.delay_ms).await;
        Ok(Progress::Done(Self::snapshot(
            &name,
            &file,
            request.state(),
        )))
    }

    async fn delete(&self, request: &Request<Self>) -> Result<Progress<()>> {
        if let Ok(Some(name)) = Self::known_name(request) {
            // A damaged file can still be deleted.
            let file = self.store.read(&name).await.ok().flatten();
            self.store.remove(&name).await?;
            delay(file.and_then(|file| file.get("delayMs")?.as_u64())).await;
        }
        Ok(Progress::Done(()))
    }

    fn validate(&self, inputs: &Inputs, _: &Owner) -> Validation {
        let too_long = inputs.delay_ms.is_some_and(|delay| delay > MAX_DELAY_MS);
        let fault =
            too_long.then(|| Violation::new("delayMs", format!("is at most {MAX_DELAY_MS}")));
        Vec::from_iter(fault).into()
    }

    async fn list(&self, (): &(), after: Option<&str>) -> Result<Page> {
        let mut names = self.store.names().await?;
        names.retain(|name| Some(name.as_str()) > after);
        let mut page = Page::default();
        if names.len() > PAGE_SIZE {
            names.truncate(PAGE_SIZE);
            page.next_page_token = names.last().map(|name| name.as_str().into());
        }
        for name in names {
            if let Some(file) = self.store.read(&name).await? {
                page.resources.push(Listed {
                    external_name: name.as_str().into(),
                    inputs: Outputs::read(name.as_str(), &file).to_inputs(),
                });
            }
        }
        Ok(page)
    }
}
