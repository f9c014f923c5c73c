//! Says how a resource stands. Drift is whatever the plugin plans, never a comparison of our own.

use windlass_sdk::{Change, Result, untyped::Observation};

use super::Session;
use crate::schema::Mode;

const TAINTED: &str = "its create failed half way (see the object's Events), so it is tainted";

impl Session {
    pub(crate) async fn observe(mut self) -> Result<Observation> {
        if self.kind.mode == Mode::Data {
            return self.observe_data().await;
        }
        let found = self.find().await?;
        if self.request.deleting {
            let found = found.map(|instance| Observation::found(self.snapshot(&instance)));
            return Ok(found.unwrap_or_else(Observation::absent));
        }
        let config = self.config().await?;
        let Some(instance) = found else {
            return Ok(Observation::absent());
        };
        let changes = if instance.tainted {
            vec![Change::replacement_because(TAINTED)]
        } else {
            self.plan(&instance, &config).await?.changes
        };
        if changes.iter().any(|change| change.replace) {
            // Inputs that cannot make a successor must fail before anything is deleted.
            self.plan_create(&config).await?;
        }
        Ok(Observation::found(self.snapshot(&instance)).with_diff(changes))
    }

    async fn observe_data(mut self) -> Result<Observation> {
        let config = self.config().await?;
        let value = self.read_data(&config).await?;
        Ok(if value.is_null() {
            Observation::absent()
        } else {
            Observation::found(self.outputs(&value)).with_diff(Vec::new())
        })
    }
}
